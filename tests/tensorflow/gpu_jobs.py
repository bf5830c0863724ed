"""Ordinary TensorFlow jobs for a GPU. Each prints its results as JSON, on its last line.

Usage: gpu_jobs.py JOB [install]
"""

import hashlib
import importlib
import json
import sys

import numpy as np
import tensorflow as tf

MIB = 1 << 20


def digest(arrays):
    summed = hashlib.sha256()
    for array in arrays:
        summed.update(np.ascontiguousarray(array))
    return summed.hexdigest()


def limit_to(*mibs):
    parts = [tf.config.LogicalDeviceConfiguration(memory_limit=mib) for mib in mibs]
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("GPU")[0], parts)


def fit(jit_compile):
    """Learns which of four stripes in a noisy image is the bright one."""
    random = np.random.default_rng(1)
    labels = random.integers(4, size=1000)
    images = random.normal(size=(1000, 32, 32, 3)).astype("float32")
    images += 0.2 * (np.arange(32) // 8 == labels[:, None])[:, :, None, None]
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [
            tf.keras.Input((32, 32, 3)),
            layers.Conv2D(32, 3, activation="relu"),
            layers.Conv2D(32, 3, strides=2, activation="relu"),
            layers.Flatten(),
            layers.Dense(64, activation="relu"),
            layers.Dense(4),
        ]
    )
    loss = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(tf.keras.optimizers.SGD(0.05), loss, jit_compile=jit_compile)
    assert model.jit_compile == jit_compile
    history = model.fit(images, labels, batch_size=100, epochs=6, verbose=0).history
    return {"losses": history["loss"], "weights": digest(model.get_weights())}


def train():
    tf.config.experimental.enable_op_determinism()
    return fit(jit_compile=False)


def train_with_xla():
    """Keras does not use XLA if it is asked for determinism."""
    tf.config.experimental.enable_tensor_float_32_execution(False)
    return fit(jit_compile=True)


def upscaled_batches(sizes):
    """Doubles the width and height of frames. A thumbnail of each batch stays on the GPU."""
    random = np.random.default_rng(2)
    shapes = ((5, 5, 3, 64), (3, 3, 64, 32), (3, 3, 32, 12))
    filters = [tf.constant(random.normal(0, 0.08, shape), "float32") for shape in shapes]

    @tf.function(input_signature=[tf.TensorSpec((None, None, None, 3), "uint8")])
    def upscale(frames):
        features = tf.cast(frames, "float32") / 255
        for weights in filters:
            features = tf.tanh(tf.nn.conv2d(features, weights, 1, "SAME"))
        return tf.nn.depth_to_space(features, 2)

    for size in sizes:
        large = upscale(random.integers(256, size=(size, 270, 480, 3), dtype="uint8"))
        yield large, large[:, ::180, ::320]


def upscale():
    tf.config.experimental.enable_op_determinism()
    digests, thumbnails = [], []
    for large, thumbnail in upscaled_batches([1, 16, 3, 24, 7, 2, 32, 5] * 3):
        digests.append(digest([large]))
        thumbnails.append(thumbnail)
    return {"batches": digests, "thumbnails": digest(thumbnails)}


def upscale_within_a_limit():
    """cuDNN's algorithms are tried out, and the limit refuses the scratch of the greedy ones."""
    limit_to(1024)
    tf.config.experimental.enable_tensor_float_32_execution(False)
    thumbnails = [thumbnail for _, thumbnail in upscaled_batches([1, 4, 2, 6] * 3)]
    return {"thumbnails": np.concatenate(thumbnails).ravel().tolist()}


def fill(device, mib, value):
    try:
        with tf.device(device):
            return tf.fill([mib * MIB // 4], float(value))
    except tf.errors.ResourceExhaustedError:
        return None


def meet_the_limits():
    limit_to(1024, 2048)
    # No two of these fit at once, and a copy keeps each alive a little after it is dropped.
    copied = [float(fill("GPU:0", 600, value).numpy()[-1]) for value in range(4)]
    too_large = fill("GPU:0", 4096, 0)
    tensors = [fill("GPU:0", 256, value) for value in range(4)] + [fill("GPU:1", 1536, 4)]
    return {
        "copied": copied,
        "was_4_gib_refused": too_large is None,
        "kept": [None if each is None else float(each.numpy().min()) for each in tensors],
    }


if __name__ == "__main__":
    if sys.argv[2:] == ["install"]:
        importlib.import_module("sluice").install()
    tf.keras.utils.set_random_seed(0)
    report = {"results": globals()[sys.argv[1]]()}
    report["peak"] = tf.config.experimental.get_memory_info("GPU:0")["peak"]
    if "sluice" in sys.modules:
        report["peak_in_sluice"] = sys.modules["sluice"].stats(0, tag="tensorflow").peak_in_use
    print(json.dumps(report))
