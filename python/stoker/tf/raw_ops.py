"""The kernels that pipelines call directly, for want of a function in tf.image."""

from typing import Any

from stoker.image._warping import project

__all__ = ["ImageProjectiveTransformV2", "ImageProjectiveTransformV3"]

ImageProjectiveTransformV3 = project


def ImageProjectiveTransformV2(**arguments: Any) -> Any:
    return project(fill_value=0.0, **arguments)
