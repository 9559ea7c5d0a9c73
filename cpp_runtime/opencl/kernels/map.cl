// A formula over operands at any strides, and so also every kind of copy. A work item computes four columns.
kernel void NAME(OPERANDS_AND_OUTPUT) {
  enum { BLOCKS = (COLUMNS + 3) / 4 };
  const int item = get_global_id(0);
  if (item >= ITEMS) return;
  const int row = item / BLOCKS, column = item % BLOCKS * 4, lanes = LANES(COLUMNS, column);
  FINISH;
}
