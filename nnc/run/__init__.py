"""Running an artifact: in this process, under QEMU, or on a board."""

from nnc.run.artifact import Artifact
from nnc.run.devices import find_device
from nnc.run.placement import Placement
from nnc.run.session import CallTime, Session
