"""A network whose int8 .onnx comes nearer to Keras by chance if other ranges than its own clip."""

import keras
import numpy as np
from keras import layers


def fill(layer, seed):
    """Default weights hide faults: a bias of zero can be dropped unnoticed."""
    rng = np.random.default_rng(seed)
    for w in layer.weights:
        low, high = (0.5, 1.5) if w.name in ("gamma", "moving_variance") else (-1, 1)
        # Wide kernels get smaller weights, so that values keep their size through many layers.
        terms = np.prod(w.shape) / max(w.shape[-2:]) if len(w.shape) > 1 else 1
        w.assign(rng.uniform(low, high, w.shape) * min(1, 2 / terms**0.5))


def build():
    conv2d_1 = layers.Conv2D(kernel_size=5, strides=2, use_bias=False, filters=32, padding="same")
    batch_normalization_2 = layers.BatchNormalization(epsilon=1e-05)
    leaky_re_lu_3 = layers.LeakyReLU(negative_slope=0.1)
    conv2d_4 = layers.Conv2D(kernel_size=1, strides=1, use_bias=True, filters=64, padding="same")
    activation_5 = layers.Activation(activation="relu")
    depthwise_conv2d_6 = layers.DepthwiseConv2D(
        kernel_size=3, strides=2, use_bias=False, padding="same"
    )
    batch_normalization_7 = layers.BatchNormalization(epsilon=1e-05)
    activation_8 = layers.Activation(activation="relu")
    global_average_pooling2d_9 = layers.GlobalAveragePooling2D(keepdims=False)
    dense_10 = layers.Dense(units=16, activation="silu")
    dense_11 = layers.Dense(units=64, activation="sigmoid")
    reshape_12 = layers.Reshape(target_shape=(1, 1, 64))
    multiply_13 = layers.Multiply()
    conv2d_14 = layers.Conv2D(kernel_size=1, strides=1, use_bias=False, filters=32, padding="same")
    batch_normalization_15 = layers.BatchNormalization(epsilon=1e-05)
    global_average_pooling2d_16 = layers.GlobalAveragePooling2D(keepdims=True)
    dense_17 = layers.Dense(units=8, activation="silu")
    dense_18 = layers.Dense(units=32, activation="hard_sigmoid")
    multiply_19 = layers.Multiply()
    conv2d_20 = layers.Conv2D(filters=3, kernel_size=1, activation="softmax")
    x0 = keras.Input((None, None, 3), name="x0")
    t1 = conv2d_1(x0)
    t2 = batch_normalization_2(t1)
    t3 = leaky_re_lu_3(t2)
    t4 = conv2d_4(t3)
    t5 = activation_5(t4)
    t6 = depthwise_conv2d_6(t5)
    t7 = batch_normalization_7(t6)
    t8 = activation_8(t7)
    t9 = global_average_pooling2d_9(t8)
    t10 = dense_10(t9)
    t11 = dense_11(t10)
    t12 = reshape_12(t11)
    t13 = multiply_13([t8, t12])
    t14 = conv2d_14(t13)
    t15 = batch_normalization_15(t14)
    t16 = global_average_pooling2d_16(t15)
    t17 = dense_17(t16)
    t18 = dense_18(t17)
    t19 = multiply_19([t15, t18])
    t20 = conv2d_20(t19)
    t21 = batch_normalization_7(t7)
    fill(conv2d_1, seed=4300)
    fill(batch_normalization_2, seed=4301)
    fill(conv2d_4, seed=4303)
    fill(depthwise_conv2d_6, seed=4305)
    fill(batch_normalization_7, seed=4306)
    fill(dense_10, seed=4309)
    fill(dense_11, seed=4310)
    fill(conv2d_14, seed=4313)
    fill(batch_normalization_15, seed=4314)
    fill(dense_17, seed=4316)
    fill(dense_18, seed=4317)
    fill(conv2d_20, seed=4319)
    return keras.Model(x0, {"y0": t20, "y1": t21})


def inputs():
    return {
        "x0": np.random.default_rng(4350).uniform(-2, 2, (9, 8, 7, 3)).astype("float32"),
    }
