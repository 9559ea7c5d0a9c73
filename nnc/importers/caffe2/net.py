"""Parsing a NetDef."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from nnc.errors import InvalidModel
from nnc.importers import protobuf

# Text is parsed strictly, so the fields that only say where and how to run are here too.
_MESSAGES = {
    "Net": """string name = 1; repeated Operator op = 2; string type = 3; int32 num_workers = 4;
        Device device_option = 5; repeated Argument arg = 6; repeated string external_input = 7;
        repeated string external_output = 8;""",
    "Operator": """repeated string input = 1; repeated string output = 2; string name = 3; string type = 4;
        repeated Argument arg = 5; Device device_option = 6; string engine = 7; repeated string control_input = 8;
        bool is_gradient_op = 9; string debug_info = 10; string domain = 11; int64 op_version = 12;""",
    "Argument": """string name = 1; float f = 2; int64 i = 3; bytes s = 4; repeated float floats = 5;
        repeated int64 ints = 6; repeated bytes strings = 7; Net n = 8; repeated Net nets = 9;""",
    # cuda_gpu_id is device_id's earlier name, which only text shows.
    "Device": """int32 device_type = 1; int32 device_id = 2; uint32 random_seed = 3; string node_name = 4;
        int32 numa_node_id = 5; repeated string extra_info = 6; int32 cuda_gpu_id = 1000;""",
}


@cache
def net_type() -> Any:
    return protobuf.describe(_MESSAGES)


def read_net(path: Path) -> Any:
    net = protobuf.parse(path, net_type())
    if not net.op or not all(operator.type for operator in net.op):
        raise InvalidModel(f"{path} holds no Caffe2 net", "download or export it again")
    return net


def argument_value(argument: Any) -> Any:
    """Floats, which may be weights, come as an array."""
    for field, value in argument.ListFields():
        if field.name == "floats":
            return np.array(value, np.float32)
        if field.name in ("ints", "strings", "nets"):
            return tuple(value)
        if field.name != "name":
            return protobuf.string(value) if field.name == "s" else value
    return ()
