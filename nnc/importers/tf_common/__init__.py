"""The operators that mean the same in TensorFlow and in TFLite, which was made from it."""
