"""`kconform report`: shards and stacks, merged into one report."""

from __future__ import annotations

import argparse

from kconform.core.text import counting, printable
from kconform.report.merged_directory import write_merged
from kconform.report.merging import merge
from kconform.report.stacks import read_stacks


def run(options: argparse.Namespace) -> int:
    merged = merge(stack for path in options.reports for stack in read_stacks(path))
    earlier = write_merged(merged.stacks, options.report_dir)
    for stack in merged.stacks:
        new = sum(bool(result.verdict.new) for result in stack.results)
        checks = counting(len(stack.results), "check")
        print(printable(f"{stack.name}: {checks}, {new:,} with a new finding"))
    for remark in merged.remarks:
        print(printable(f"warning: {remark}"))
    if earlier:
        print(f"the report that was in {options.report_dir} is now in {earlier}")
    print(f"report: {options.report_dir / 'index.html'}")
    return 0
