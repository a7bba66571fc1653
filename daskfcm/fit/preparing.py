"""What is done to each row before it is clustered."""

from daskfcm.block import Block
from daskfcm.kernels.directions import standardized_rows
from daskfcm.options import Parameters
from daskfcm.variants import VARIANTS


def prepared(block: Block, parameters: Parameters) -> Block:
    if parameters.standardize == "rows":
        return standardized_rows(block)
    return VARIANTS[parameters.variant].prepared(block)


def scales_rows(parameters: Parameters) -> bool:
    return parameters.standardize == "rows" or VARIANTS[parameters.variant].is_direction_only
