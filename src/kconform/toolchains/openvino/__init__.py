"""OpenVINO: its converter, and its CPU, GPU and NPU plugins."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree

from kconform.core.files import first_bytes
from kconform.core.route import Route
from kconform.core.toolchain import (
    NEEDS_GPU,
    NEEDS_NPU,
    Device,
    Export,
    FileFormat,
    Package,
    Portable,
    SecondOpinion,
    Toolchain,
)


def _find(path: Path, start: bytes) -> Path | None:
    """Return the `.xml` of an OpenVINO model, given that file or the `.bin` beside it."""
    if path.suffix.lower() == ".bin" and path.with_suffix(".xml").is_file():
        path = path.with_suffix(".xml")
        start = first_bytes(path)
    is_xml = start.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<")
    return path if is_xml and b"<net " in start else None


def _owns(xml: Path, weights: Path) -> bool:
    """Return whether a `.bin` file holds the weights of this `.xml`.

    A model's constants lie end to end in its `.bin`, so the last one ends where that file does.
    """
    try:
        net = ElementTree.parse(xml).getroot()
        constants = net.iterfind(".//layer[@type='Const']/data")
        ends = [int(each.attrib["offset"]) + int(each.attrib["size"]) for each in constants]
    except (OSError, ElementTree.ParseError, KeyError, ValueError):
        return False
    return net.tag == "net" and max(ends, default=0) == weights.stat().st_size


TOOLCHAIN = Toolchain(
    "openvino",
    __name__,
    routes=(Route("openvino", "convert:openvino", main=True, exports=True, base="saved_model"),),
    devices=(
        Device("cpu", "OpenVINO's CPU plugin, bf16 off"),
        Device("gpu", "OpenVINO's GPU plugin, in fp32", NEEDS_GPU),
        Device("npu", "OpenVINO's NPU plugin, judged as fp16", NEEDS_NPU),
    ),
    packages=(Package("openvino", "openvinotoolkit/openvino", ("Device", "Framework")),),
    converter="openvino",
    runtime="openvino",
    needs=("openvino",),
    imports=("openvino",),
    telemetry_off=("OPENVINO_TELEMETRY_OPTOUT",),
    second_opinions=(SecondOpinion("reference", "on the reference kernels"),),
    refusals=(r"No conversion rule found for operations: (\w+)",),
    boilerplate=(
        r"^.*(Summary: -- |with friendly_name '[^']*': )",
        r"^(Check '.*?' failed at|Exception from) \S+ ",
    ),
    artifact=FileFormat("OpenVINO", "an OpenVINO model", _find, f"{__name__}.run:from_file"),
    portable=Portable(f"{__name__}.run", "ov_model"),
    export=Export(".xml", ("openvino",), ("cpu",), beside=(".bin",), owns=_owns, modes=("fp16",)),
)
