"""Extents that are chosen at run time: polynomials, with quotients, minima and maxima, over bounded sizes.

A `Dim` computes like an int, and whatever has one value at all sizes is an int. `==` means "equal at all sizes", so
`!=` does not mean "never equal". Any other question that the bounds do not settle raises `Undecided`, and so does
`int(dim)`. Code that expects fixed shapes therefore refuses the others.
"""

from nnc.ir.dims.arithmetic import Dim, Extent, Size, Undecided, as_extent, fixed, is_positive, maximum, minimum
from nnc.ir.dims.bounds import example, least, most
from nnc.ir.dims.polynomial import Call, operand_text, sum_text
