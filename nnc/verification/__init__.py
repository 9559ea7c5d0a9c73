"""Checking a compile against the interpreter and the model's own framework, and finding where it goes wrong."""

from nnc.verification.report import Comparison, Difference, Fault, Loss, Report
from nnc.verification.verifier import verify
