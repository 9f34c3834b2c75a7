"""Trains a ResNet-18 on a folder of JPEGs that TFDS has prepared, such as imagenette's.

It has ImageNet's usual augmentation, runs on the stoker device, and needs no TensorFlow.
"""

import argparse
import os

os.environ["KERAS_BACKEND"] = "jax"
os.environ.setdefault("JAX_PLATFORMS", "stoker,cpu")

import keras
from keras import layers

import stoker.tf as tf
import stoker.tfds as tfds

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", help="the one that holds dataset_info.json")
parser.add_argument("--size", type=int, default=224, help="of an image, in pixels")
parser.add_argument("--width", type=int, default=64, help="the channels of the first blocks")
parser.add_argument("--batch", type=int, default=32)
parser.add_argument("--epochs", type=int, default=10)
args = parser.parse_args()


def pixels(file, window):
    crop = tf.io.decode_and_crop_jpeg(file, window, channels=3)
    return (tf.image.resize(crop, (args.size, args.size)) - [124, 116, 104]) / [58, 57, 57]


def random_view(file, label):
    begin, size, _ = tf.image.sample_distorted_bounding_box(
        tf.io.extract_jpeg_shape(file), [[[0, 0, 1, 1]]], area_range=(0.08, 1), max_attempts=10
    )
    return tf.image.random_flip_left_right(pixels(file, tf.concat([begin[:2], size[:2]], 0))), label


def central_view(file, label):
    height, width, _ = tf.unstack(tf.io.extract_jpeg_shape(file))
    side = tf.minimum(height, width) * 7 // 8
    return pixels(file, [(height - side) // 2, (width - side) // 2, side, side]), label


def convolve(x, channels, size, stride):
    x = layers.Conv2D(channels, size, stride, "same", use_bias=False)(x)
    return layers.BatchNormalization(momentum=0.9)(x)


def block(x, channels, stride):
    y = convolve(layers.ReLU()(convolve(x, channels, 3, stride)), channels, 3, 1)
    return layers.ReLU()(y + (x if stride == 1 else convolve(x, channels, 1, stride)))


def resnet(classes):
    images = keras.Input((args.size, args.size, 3))
    x = layers.MaxPooling2D(3, 2, "same")(layers.ReLU()(convolve(images, args.width, 7, 2)))
    for level in range(4):
        channels = args.width << level
        x = block(block(x, channels, 2 if level else 1), channels, 1)
    return keras.Model(images, layers.Dense(classes)(layers.GlobalAveragePooling2D()(x)))


keras.utils.set_random_seed(0)
builder = tfds.builder_from_directory(args.folder)
held_out = next((name for name in ("validation", "test") if name in builder.info.splits), None)
reading = {"as_supervised": True, "decoders": {"image": tfds.decode.SkipDecoding()}}
train = builder.as_dataset("train" if held_out else "train[:90%]", shuffle_files=True, **reading)
test = builder.as_dataset(held_out or "train[90%:]", **reading)

model = resnet(builder.info.features["label"].num_classes)
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile("adam", loss, metrics=["accuracy"])
model.fit(
    train.shuffle(2048).map(random_view).batch(args.batch, drop_remainder=True),
    validation_data=test.map(central_view).batch(args.batch),
    epochs=args.epochs,
    shuffle=False,
    verbose=2,
)
