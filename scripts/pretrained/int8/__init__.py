"""Compares int8 exports of pretrained models with what the plain quantizers give."""
