"""Small models of the kinds that Keras' examples teach. Each function builds one."""

from typing import Any

import keras
from keras import layers, ops

Tensor = Any


def augmented_convnet() -> keras.Model:
    stack = [keras.Input((28, 28, 3), name="image"), layers.Rescaling(1 / 255)]
    stack += [layers.RandomZoom(0.2), layers.RandomContrast(0.2), layers.RandomCrop(24, 24)]
    stack += [layers.Resizing(32, 32)]
    for filters in (16, 32):
        stack += [layers.Conv2D(filters, 3, activation="relu"), layers.MaxPooling2D()]
    stack += [layers.Flatten(), layers.Dropout(0.5), layers.Dense(10, "softmax", name="digit")]
    return keras.Sequential(stack)


def unet() -> keras.Model:
    image = x = keras.Input((None, None, 3), name="image")
    skips = []
    for filters in (8, 16):
        x = layers.SeparableConv2D(filters, 3, padding="same")(x)
        skips.append(x := layers.ReLU()(layers.BatchNormalization()(x)))
        x = layers.MaxPooling2D(3, 2, padding="same")(x)
    x = layers.Concatenate()([layers.Conv2DTranspose(16, 3, 2, padding="same")(x), skips[1]])
    x = layers.Concatenate()([layers.UpSampling2D(interpolation="bilinear")(x), skips[0]])
    scores = layers.Conv2D(3, 3, padding="same", activation="softmax")(x)
    return keras.Model(image, {"scores": scores, "mask": ops.argmax(scores, -1)})


def masked_tagger() -> keras.Model:
    words = keras.Input((None,), dtype="int32", name="words")
    x = layers.SpatialDropout1D(0.1)(layers.Embedding(100, 12, mask_zero=True)(words))
    x = layers.Bidirectional(layers.LSTM(10, return_sequences=True, recurrent_dropout=0.1))(x)
    return keras.Model(words, layers.Dense(7, "softmax", name="tags")(x))


def translator() -> keras.Model:
    source, target = (keras.Input((None,), dtype="int32", name=n) for n in ("source", "target"))
    encoder = layers.GRU(12, return_sequences=True, return_state=True)
    memory, state = encoder(layers.Embedding(60, 8)(source))
    x = layers.GRU(12, return_sequences=True)(layers.Embedding(50, 8)(target), initial_state=state)
    x = layers.Concatenate()([x, layers.AdditiveAttention()([x, memory])])
    return keras.Model([source, target], layers.Dense(50, name="logits")(x))


class Positions(layers.Layer):  # type: ignore[misc]
    def build(self, shape: Any) -> None:
        self.table = self.add_weight(shape=(256, shape[-1]), initializer="uniform")

    def call(self, x: Tensor) -> Tensor:
        return x + self.table[: ops.shape(x)[1]]

    def compute_output_shape(self, shape: Any) -> Any:
        return shape


def _transformer(x: Tensor, causal: bool) -> Tensor:
    y = layers.LayerNormalization()(x)
    x += layers.MultiHeadAttention(2, 8, dropout=0.1)(y, y, use_causal_mask=causal)
    y = layers.Dense(32, "gelu")(layers.LayerNormalization()(x))
    return x + layers.Dense(16)(y)


def mini_gpt() -> keras.Model:
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    x = Positions()(layers.Embedding(80, 16)(tokens))
    logits = layers.Dense(80)(_transformer(_transformer(x, True), True))
    return keras.Model(tokens, {"logits": logits, "next": ops.argmax(logits[:, -1], -1)})


def vision_transformer() -> keras.Model:
    image = keras.Input((32, 32, 3), name="image")
    patches = layers.Reshape((16, 192))(ops.image.extract_patches(image, 8))
    x = _transformer(Positions()(layers.Dense(16)(patches)), False)
    return keras.Model(image, layers.Dense(10, name="logits")(layers.GlobalAveragePooling1D()(x)))


def autoencoder() -> keras.Model:
    image = keras.Input((16, 16, 1), name="image")
    x = layers.GroupNormalization(4)(layers.Conv2D(8, 3, 2, padding="same")(image))
    x = layers.Flatten()(layers.LeakyReLU()(x))
    mean, log_variance = layers.Dense(4, name="mean")(x), layers.Dense(4, name="log_variance")(x)
    x = layers.Reshape((4, 4, 8))(layers.Dense(128, "swish")(mean))
    x = layers.PReLU(shared_axes=[1, 2])(layers.Conv2DTranspose(8, 4, 2, padding="same")(x))
    rebuilt = layers.Conv2D(1, 3, padding="same", activation="sigmoid", name="rebuilt")
    return keras.Model(image, [rebuilt(layers.UpSampling2D()(x)), mean, log_variance])


def keyword_spotter() -> keras.Model:
    audio = keras.Input((1024,), name="audio")
    real, imaginary = ops.stft(audio, 64, 32, 64, center=False)
    x = ops.log(real * real + imaginary * imaginary + 1e-3)
    for rate in (1, 2):
        x = layers.Conv1D(12, 3, padding="causal", dilation_rate=rate, activation="relu")(x)
    x = layers.Bidirectional(layers.GRU(8))(x)
    return keras.Model(audio, layers.Dense(6, "log_softmax", name="keyword")(x))


def detector() -> keras.Model:
    image = x = keras.Input((32, 32, 3), name="image")
    for filters in (8, 16):
        x = layers.Conv2D(filters, 3, 2, "same", activation="silu", dtype="mixed_float16")(x)
    x = layers.Conv2D(16, 3, padding="same", groups=4, activation="mish")(x)
    heads = layers.Reshape((64, 5))(layers.Conv2D(5, 1)(x))
    scores, best = ops.top_k(ops.sigmoid(heads[..., 0]), 5)
    boxes = ops.take_along_axis(ops.exp(heads[..., 1:]), best[..., None], axis=1)
    return keras.Model(image, {"boxes": boxes, "scores": scores})


def next_frame() -> keras.Model:
    frames = keras.Input((None, 8, 8, 1), name="frames")
    x = layers.ConvLSTM2D(4, 3, padding="same", return_sequences=True)(frames)
    x = layers.BatchNormalization()(x)
    head = layers.Conv3D(1, 3, padding="same", activation="sigmoid", name="next_frames")
    return keras.Model(frames, head(x))


def recommender() -> keras.Model:
    user, film = (keras.Input((1,), dtype="int32", name=name) for name in ("user", "film"))
    towers = [layers.Flatten()(layers.Embedding(200, 8)(each)) for each in (user, film)]
    likeness = layers.Dot(1, normalize=True, name="likeness")(towers)
    x = layers.Concatenate()([*map(layers.UnitNormalization(), towers), likeness])
    return keras.Model([user, film], [layers.Dense(1, "sigmoid", name="rating")(x), likeness])


def lookup_classifier() -> keras.Model:
    code = keras.Input((1,), dtype="int64", name="code")
    amounts = keras.Input((3,), name="amounts")
    hot = layers.IntegerLookup(vocabulary=[10, 20, 35], output_mode="one_hot")(code)
    x = layers.Concatenate()([ops.cast(hot, "float32"), amounts])
    risk = layers.Dense(1, "sigmoid", name="risk")(layers.Dense(8, "elu")(x))
    return keras.Model({"code": code, "amounts": amounts}, risk)
