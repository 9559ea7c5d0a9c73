// Between the float32 that crosses to and from the host and the float16 in which HALF keeps tensors.
#if NARROW
kernel void NAME(const global float* x, const int x_start, global half* y, const int y_start) {
  const int item = get_global_id(0);
  if (item < ITEMS) vstore_half(x[x_start + item], y_start + item, y);
}
#else
kernel void NAME(const global half* x, const int x_start, global float* y, const int y_start) {
  const int item = get_global_id(0);
  if (item < ITEMS) y[y_start + item] = vload_half(x_start + item, x);
}
#endif
