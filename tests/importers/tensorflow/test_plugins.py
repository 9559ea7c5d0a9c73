from dataclasses import replace

import numpy as np
import pytest

import nnc
from tests.importers.test_plugins import SCALE, X

pytestmark = pytest.mark.slow

POWERS = replace(
    SCALE, name="Powers", infer=lambda x, *, by: [x] * 3, evaluate=lambda x, *, by: [x * by**k for k in range(3)]
)
INPUT = """node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
    attr { key: "shape" value { shape { dim { size: 2 } dim { size: 3 } } } } }"""
TYPE = 'attr { key: "T" value { type: DT_FLOAT } }'
CUSTOM = f'{{ name: "p" op: "Powers" input: "x" attr {{ key: "by" value {{ i: 3 }} }} {TYPE} }}'
IN_A_FUNCTION = f"""{INPUT} node {{ name: "y" op: "f" input: "x" }}
    library {{ function {{
        signature {{ name: "f" input_arg {{ name: "x" type: DT_FLOAT }} output_arg {{ name: "y" type: DT_FLOAT }} }}
        node_def {CUSTOM} ret {{ key: "y" value: "p:rest:1" }} }} }}"""


def run(path):
    return nnc.Interpreter(nnc.load(path, plugins=[POWERS], format="tensorflow")).run([X])[0]


def test_outputs_are_found_by_number_whatever_the_order_of_their_users(tf, tmp_path):
    path = tmp_path / "graph.pbtxt"
    path.write_text(f'{INPUT} node {CUSTOM} node {{ name: "y" op: "Sub" input: "p:2" input: "p" {TYPE} }}')
    np.testing.assert_allclose(run(path), X * 8, rtol=1e-6)
    with pytest.raises(nnc.Error, match=r"(?s)Powers.*no kernel is registered.*--plugin"):
        nnc.load(path)


def test_in_a_function_the_order_of_outputs_needs_the_operators_definition(tf, tmp_path):
    (tmp_path / "graph.pbtxt").write_text(IN_A_FUNCTION)
    with pytest.raises(nnc.Error, match="order of its outputs"):
        run(tmp_path / "graph.pbtxt")

    (tmp_path / "saved_model.pbtxt").write_text(f"""meta_graphs {{
        meta_info_def {{ stripped_op_list {{ op {{ name: "Powers" input_arg {{ name: "x" type: DT_FLOAT }}
            output_arg {{ name: "first" type: DT_FLOAT }} output_arg {{ name: "rest" type: DT_FLOAT number_attr: "N" }}
            attr {{ name: "N" type: "int" default_value {{ i: 2 }} }} }} }} }}
        graph_def {{ {IN_A_FUNCTION} }}
        signature_def {{ key: "s" value {{
            inputs {{ key: "x" value {{ name: "x:0" }} }} outputs {{ key: "y" value {{ name: "y:0" }} }} }} }} }}""")
    np.testing.assert_allclose(run(tmp_path), X * 9, rtol=1e-6)
