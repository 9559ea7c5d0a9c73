"""Artifacts: building the folder that a compilation produces, and running the library in it."""

from nnc.artifact.artifact import Artifact, build_artifact
from nnc.artifact.devices import find_device
from nnc.artifact.manifest import Manifest, TensorInfo
from nnc.artifact.placement import Placement
from nnc.artifact.session import CallTime, Session

__all__ = ["Artifact", "CallTime", "Manifest", "Placement", "Session", "TensorInfo", "build_artifact", "find_device"]
