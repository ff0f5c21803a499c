import numpy as np

from tests.support.cases import assert_same_results, case, const, float32, int32, noise, operand, tf_model
from tests.support.op_tables import each_op
from tests.support.tflite import lite_model

IMAGE, OPEN_IMAGE = noise(2, 5, 7, 2), noise(1, 5, 7, 2, open=[0, 1, 2])
RESIZES = {
    "up and down": case(IMAGE, const([12, 3])),
    "corners aligned": case(IMAGE, const([9, 4]), align_corners=True),
    "corners aligned, to one pixel": case(IMAGE, const([1, 13]), align_corners=True),
    "half pixel": case(IMAGE, const([10, 4]), half_pixel_centers=True),
    "half pixel, where float32 rounds": case(noise(1, 14, 26, 1), const([46, 22]), half_pixel_centers=True),
    "from one pixel": case(noise(1, 1, 1, 2), const([3, 2]), half_pixel_centers=True),
    "open sizes": case(OPEN_IMAGE, const([8, 3]), half_pixel_centers=True),
}
BYTES = {"uint8": case(noise(1, 3, 3, 2, dtype="uint8", high=3), const([5, 2]))}
BOXES = float32([[0.1, 0.2, 0.8, 0.9], [0.9, 1, 0.05, 0], [-0.3, 0.4, 0.7, 1.6]])
TRANSFORMS = float32([[0.83, -0.61, 2.3, 0.57, 0.79, -1.7, 0.01, -0.02], [3.1, 0.2, -16.3, -0.3, 4.2, -11.2, 0, 0]])
COLOURS = float32([[0, 0, 0], [0.4, 0.4, 0.4], [1, 0, 0.2], [0.2, 0.9, 0.9], *noise(12, 3, low=0, high=1).array])


def scaled(kernel, scales=(0.6, 1.7), image=IMAGE, **attrs):
    return case(image, const([4, 12]), const(list(scales)), const([0.3, -1.1]), kernel_type=kernel, **attrs)


def warp(interpolation, mode, transforms=TRANSFORMS):
    return case(IMAGE, transforms, const([6, 8]), const(0.5), interpolation=interpolation, fill_mode=mode)


def glimpses(centered, normalized):
    offsets = float32([[-0.9, 0.45], [0.7, -0.2]]) * (1 if normalized else 4)
    options = {"centered": centered, "normalized": normalized, "uniform_noise": False, "noise": "zero"}
    return case(IMAGE, const([3, 4]), offsets, **options)


GLIMPSES = {f"centered={c}, normalized={n}": glimpses(c, n) for c in (False, True) for n in (False, True)}
TENSORFLOW = {
    "ExtractGlimpse": GLIMPSES,
    "ExtractGlimpseV2": GLIMPSES,
    "ImageProjectiveTransformV2": {"no fill value": case(IMAGE, TRANSFORMS, const([6, 8]), interpolation="BILINEAR")},
    "ResizeBilinear": RESIZES | BYTES,
    "ResizeNearestNeighbor": RESIZES | BYTES,
    "ResizeBicubic": RESIZES,
    "ResizeArea": {name: RESIZES[name] for name in ("up and down", "corners aligned")}
    | {
        "open sizes": case(OPEN_IMAGE, const([2, 9])),
        "corners aligned, from one row": case(noise(1, 1, 2, 1), const([3, 3]), align_corners=True),
    },
    "ScaleAndTranslate": {
        **{kernel: scaled(kernel) for kernel in ("box", "triangle", "gaussian", "keyscubic", "mitchellcubic")},
        "lanczos1, no antialiasing": scaled("lanczos1", antialias=False),
        "lanczos5, open sizes": scaled("lanczos5", image=OPEN_IMAGE),
        "lanczos3, off the image": scaled("lanczos3", (0.2, 0.5)),
    },
    "CropAndResize": {
        "flipped and outside": case(IMAGE, BOXES, int32([1, 0, 1]), const([3, 4]), extrapolation_value=7.0),
        "nearest": case(IMAGE, BOXES, int32([1, 0, 1]), const([4, 5]), method="nearest"),
        "one row, any number of boxes": case(
            OPEN_IMAGE, operand(BOXES, open=[0]), operand(int32([0, 0, 0]), open=[0]), const([1, 3])
        ),
    },
    "ImageProjectiveTransformV3": {
        **{mode: warp("BILINEAR", mode) for mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST")},
        "nearest, one transform for all": warp("NEAREST", "CONSTANT", const(TRANSFORMS[:1])),
    },
    "RGBToHSV": {"greys and ties": case(COLOURS)},
    "HSVToRGB": {"all sectors": case(COLOURS)},
    "AdjustHue": {"backward": case(COLOURS[np.newaxis], -0.3)},
    "AdjustSaturation": {"past full": case(COLOURS[np.newaxis], 1.6)},
    "AdjustContrastv2": {"batch": case(IMAGE, 1.5)},
}


@each_op(TENSORFLOW)
def test_tensorflow(op, row, target):
    # A coordinate near 20 is only known to 2e-6, and neighbouring pixels differ by up to 4.
    assert_same_results(tf_model(op, row), target, atol=2e-5)


@each_op({"RESIZE_BILINEAR": RESIZES, "RESIZE_NEAREST_NEIGHBOR": RESIZES})
def test_lite(op, row, target):
    assert_same_results(lite_model(op, row), target, atol=2e-5)
