"""The catalogue of remedies: rewrites that keep a model's meaning and avoid a toolchain's fault.

A remedy works on a trace, which is the TensorFlow graph that a converter sees. This file only names
and describes them, and imports no TensorFlow. docs/remedies.md says how to add one.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Remedy:
    #: The module with its rewrites. None if it is about how the model is traced.
    module: str | None
    summary: str
    #: What it costs a file that has it, beyond a few more ops.
    price: str | None = None

    @property
    def replaces_layers(self) -> bool:
        """Whether it replaces the calls of Keras layers, and not ops.

        The model must be traced anew for such a remedy, so it comes before any other change.
        """
        return self.module == "layers"


INFERENCE_MODE = "inference_mode"
FLAT_OUTPUTS = "flat_outputs"
FLOAT32 = "float32"
OWN_OUTPUTS = "own_outputs"
TIED_OUTPUTS = "tied_outputs"
#: No known issue uses this remedy. `--integer-only` needs it, since a loop carries its state in
#: floats. So does tflite-micro, which cannot collect a loop's steps.
UNROLLED = "unrolled_steps"

#: By module, then by the remedy's name.
_SUMMARIES: dict[str | None, dict[str, str]] = {
    None: {
        INFERENCE_MODE: "The model is traced with training=False.",
        FLAT_OUTPUTS: "Nested outputs become one dict, with keys such as `heads_0`.",
        OWN_OUTPUTS: "Each output is a copy that no op reads and no other output shares.",
        TIED_OUTPUTS: "The inputs choose between two copies of an output, so that it reads them.",
        "drop_unused_ops": "Ops that no output needs, such as penalties, are left out.",
    },
    "layers": {
        "enlarge_small_images": "CenterCrop resizes its crop, which enlarges a small image.",
        "steps_as_rows": "TimeDistributed calls its layer once, with each step as a row.",
        UNROLLED: "A recurrent layer with a fixed number of steps has no loop.",
    },
    "functions": {
        "argmax_without_bitcast": "argmax and argmin find a negative zero by division.",
        "plain_argmax": "argmax and argmin do not look for a negative zero.",
        "erfc_by_erf": "Erfc, as in the exact GELU, is written as 1 - erf(x).",
        "mild_mask": "A softmax is masked with a number just low enough, not with -2e38.",
        "relu_by_maximum": "A ReLU is written as a maximum, which a quantizer does not drop.",
        "squares_by_product": "A square is written as a product.",
        "float_tests_by_comparison": "isnan, isinf and isfinite are written as comparisons.",
        "greater_as_less": "a > b is written as b < a.",
        "circular_functions": "tan, asin, acos and atan are written with sin, cos and atan2.",
        "hyperbolic_functions": "Hyperbolic functions and their inverses use exp, log and tanh.",
        "expm1_by_tanh": "expm1 is written with tanh and exp.",
        "log1p_by_log": "log1p is written with log and a correction for rounding.",
        "sigmoid_by_exp": "sigmoid is written with exp and a division.",
        "stable_softplus": "softplus is written so that it neither overflows nor cancels.",
        "log_softmax_by_hand": "log_softmax is written with a maximum, exp, a sum and log.",
        "reciprocal_by_division": "A reciprocal is written as a division.",
        "roots_by_power": "sqrt and rsqrt are written as powers.",
        "rsqrt_in_floats": "rsqrt is written as a power, which a quantizer leaves in floats.",
        "guarded_log": "log scales huge operands down, and takes 0 and infinity apart.",
        "guarded_division": "divide_no_nan tests its divisor.",
        "signed_atan2": "atan2 takes the sign of its first operand, even of a zero.",
        "atan2_by_atan": "atan2 is written with atan and a correction for each quadrant.",
    },
    "division": {
        "corrected_floor_division": "Integer floor division and remainder get a sign correction.",
        "exact_remainder": "A remainder of floats is found by long division in float64.",
        "repeated_remainder": "A remainder of floats that lies past its divisor is divided again.",
        "refined_division": "Integer division is repeated on its remainder, which makes it exact.",
        "whole_quotients": "A floor division of floats is tested for falling short by one.",
        "remainder_by_floor": "A truncating remainder is written with a flooring one.",
    },
    "arithmetic": {
        "powers_by_products": "A fixed power of integers is written as products.",
        "bias_by_addition": "A bias on the last axis is a plain addition.",
        "axis_from_start": "A cumulative sum or a gather counts its axis from the start.",
        "reduce_in_pairs": "A reduction combines two elements at a time, or exact parts of them.",
        "int8_in_floats": "The int8 products and tables of Keras' own quantize use floats.",
        "compare_by_difference": "Integers are compared by whether a difference is zero.",
        "compare_by_sign": "Floats are compared by the sign of their difference.",
        "mean_by_sum": "A mean is written as a sum and a division.",
        "own_operand": "A maximum, minimum, pooling or where gets scaled copies of its operands.",
        "matmul_by_products": "An integer matrix product is written as a sum of products.",
        "less_by_negation": "For integers, a < b is written as not a >= b.",
        "clamped_shift": "The distance of a shift is clamped to the number of bits.",
        "top_k_by_halves": "top_k of int32 or float64 sorts by parts that float32 holds exactly.",
        "cumprod_by_steps": "A cumulative product over a fixed axis takes a step for each element.",
        "count_by_comparison": "one_hot, bincount and sorted searches compare each class or bound.",
        "clamped_classes": "one_hot clamps its int64 classes to just outside their range.",
        "shifts_by_arithmetic": "Shifts multiply or divide by a power of two, and `not` subtracts.",
        "bools_by_logic": "Casts to bool, and tests and choices of bools, use other logical ops.",
        "integers_in_int32": "uint8 ops are computed in int32, and wrapped to 8 bits.",
        FLOAT32: "float16 is raised to float32.",
    },
    "movement": {
        "slice_by_gather": "A slice is written as a gather on each axis.",
        "move_by_gather": "Rolls, flips, tiles, splits, padding and the like become gathers.",
        "select_by_gather": "where picks its elements with a gather.",
        "scatter_by_gather": "A scatter is written as a gather from the old and the new rows.",
        "scatter_by_sums": "scatter_nd is written as a sum of the updates for each row.",
        "diagonal_by_selection": "A diagonal matrix is written as a selection.",
        "broadcast_by_tile": "A broadcast is written as a tile.",
        "flat_gather": "A gather with batch axes is written as one from the flattened tensor.",
        "lookup_by_search": "A table with integer keys becomes a binary search in its sorted keys.",
        "no_shape_checks": "ensure_shape is left out, so a wrong shape no longer raises there.",
        "stated_sizes": "The fixed sizes of a reshape or a table lookup are stated as constants.",
        "fill_by_shape": "ones_like is written as a fill of the operand's shape.",
        "zeros_like_operand": "x * 0 is written so that the converter cannot fold it.",
        "frozen_weights": "Weights become constants of the graph.",
        "embedded_constants": "Tensors that the model captured become constants of the graph.",
    },
    "images": {
        "channels_last": "Channels-first convolutions and biases are transposed to channels-last.",
        "inline_calls": "Compiled calls, as of a grouped convolution, are written out in place.",
        "convolve_each_group": "A grouped convolution becomes one convolution for each group.",
        "transposed_by_convolution": "A transposed convolution spreads its input and convolves.",
        "zeros_if_empty": "A transposed convolution of an empty input is replaced with zeros.",
        "lrn_by_hand": "Local response normalization is written with a sum and a power.",
        "pool_in_two_passes": "3D pooling is written as two 2D poolings.",
        "resize_by_matrices": "A resize between fixed sizes is written as two matrix products.",
        "nearest_by_gather": "A nearest-neighbour resize is written as two gathers.",
        "bilinear_by_gather": "A bilinear resize gathers each position's neighbours and blends.",
        "rgb_by_hand": "HSV to RGB is written with arithmetic and a clamp.",
        "hsv_by_hand": "RGB to HSV is written with comparisons and arithmetic.",
    },
    "sampling": {
        "patches_by_gather": "Patches are cut out with a gather on each axis.",
        "crop_by_gather": "crop_and_resize gathers each pixel's neighbours.",
        "warp_by_gather": "An affine or projective warp gathers each pixel's neighbours.",
    },
    "sequences": {
        "update_by_gather": "slice_update chooses between the old values and gathered new ones.",
        "greedy_ctc_by_argmax": "Greedy CTC decoding is written with argmax and a running count.",
    },
    "detection": {
        "count_kept_boxes": "Non-max suppression gives its count too, and only so many are taken.",
        "suppress_in_a_loop": "Combined non-max suppression is a loop that keeps one box a trip.",
        "no_overlap_limit": "Soft non-max suppression is a loop that only lowers scores.",
    },
    "barriers": {
        "unfused": "An op's result goes through min(x, abs(x)), which no optimizer fuses across.",
        "own_inputs": "An input goes through min(x, abs(x)), so that no other op reads it.",
    },
    "fourier": {
        "fft_by_matrices": "An FFT over one axis, as in a spectrogram, becomes matrix products.",
    },
    "control_flow": {
        "plain_loop_test": "A loop's limit on its trips becomes part of its test. It stays a loop.",
        "copy_carried_values": "A loop copies each value that it hands on to another variable.",
        "fixed_branches": "Branches and loops that can never run are left out.",
        "no_seed_updates": "Random seeds are not advanced, since inference draws nothing.",
    },
    "tensor_lists": {
        "no_tensor_lists": "Loops read with gather and collect with concat. They stay loops.",
        "count_trips_first": "A TensorArray that grows gets its full length at once.",
        "gather_before_write": "A loop's lists are filled with gathered copies. It stays a loop.",
    },
}

_PRICES = {
    FLOAT32: "Activations take twice the memory, and fp16 hardware gives no speed.",
    "count_trips_first": "The loop runs twice, first to find that length.",
    "suppress_in_a_loop": "Each box that is kept takes a pass over all the scores.",
    "no_overlap_limit": "Each box that is kept takes a pass over all the scores.",
    "scatter_by_sums": "It takes a comparison for each row and update.",
    "enlarge_small_images": "An image that is large enough is copied once more.",
    "exact_remainder": "A device without float64 leaves those ops to the CPU.",
    "repeated_remainder": "It is still only as exact as the dividend's last bit.",
    "unfused": "The ops run one by one, and not as the fused op.",
    "plain_argmax": "A negative zero ties with zero, as it does in integers anyway.",
    "rsqrt_in_floats": "Minus zero and minus infinity, which integers lack, lose their sign.",
    "compare_by_sign": "Infinities, which integers lack, no longer equal themselves.",
    "erfc_by_erf": "Results below about 1e-7 become 0.",
    "int8_in_floats": "The weights may be stored as floats. --quantize shrinks them.",
    "reduce_in_pairs": "The file grows with the reduced axes.",
    "cumprod_by_steps": "The product is unrolled, so the file grows with its axis.",
    "matmul_by_products": "All the products are in memory at once.",
    "count_by_comparison": "It takes a comparison for each element and class.",
    "convolve_each_group": "Many small convolutions are slower than one grouped one.",
    "transposed_by_convolution": "It multiplies the inserted zeros too, which is slower.",
    "resize_by_matrices": "The matrices are stored in the file.",
    "fft_by_matrices": "The matrices are stored in the file, and grow with the length squared.",
    "update_by_gather": "The whole tensor is copied for each update.",
    "integers_in_int32": "Those tensors take four times the memory.",
}

REMEDIES = {
    name: Remedy(module, summary, _PRICES.get(name))
    for module, summaries in _SUMMARIES.items()
    for name, summary in summaries.items()
}

#: The faults that predictions.py can compute.
PREDICTIONS = (
    "rounds_towards_zero",
    "rounds_to_nearest",
    "negative_class_from_end",
    "select_by_products",
    "adds_epsilon",
    "plain_division",
    "finite_if_addition_shows",
    "never_infinite",
    "clamps_infinity",
    "wraps_to_int32",
    "uint8_never_wraps",
    "saturates",
    "in_float32",
    "float64_in_float32",
    "symmetric_reflects",
    "resizes_bilinearly",
    "bias_on_last_axis",
    "forgets_state",
    "reversed_start_clamped",
    "reversed_stop_clamped",
    "stop_zero_is_end",
)
