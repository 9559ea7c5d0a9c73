import json

import pytest


def test_package_and_use(cli, subtract, tmp_path):
    assert "Wrote subtract.nnpackage" in cli("package", subtract).out
    cli("package", "subtract.nnpackage", "-o", "folder")
    assert (tmp_path / "folder" / "model.circle").is_file()
    assert json.loads(cli("inspect", "folder", "--json").out)["format"] == "nnpackage"


@pytest.mark.slow
def test_verify_a_package(cli, subtract):
    cli("package", subtract)
    assert "matches the interpreter" in cli("verify", "subtract.nnpackage", "--input", "a.npy", "b.npy").out


def test_a_cut_off_package_is_explained(cli, subtract, tmp_path):
    cli("package", subtract, "-o", "m.nnpackage")
    (tmp_path / "m.bin").write_bytes((tmp_path / "m.nnpackage").read_bytes()[:5000])
    assert "m.bin is not a valid NN Package" in cli("inspect", "m.bin", status=1).err
