"""A route of another package, against the entry point of release 0.1.0."""

import tensorflow as tf


def theirs(model, specs, folder):
    assert folder.is_dir()
    return lambda feed: model(tf.nest.map_structure(lambda spec: feed[spec.name], specs))
