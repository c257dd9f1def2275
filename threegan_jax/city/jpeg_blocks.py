"""Edits a JPEG file in the DCT domain, so that blocks without a changed pixel keep their coefficients."""

import tempfile
import threading
from pathlib import Path

import jpeglib
import numpy as np
from scipy.fft import dctn

_RGB_TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
_MAX_COEFFICIENT = 1023  # of 8-bit baseline JPEG
_LIBJPEG_LOCK = threading.Lock()  # jpeglib keeps global state


def add_to_jpeg(content: bytes, rows: np.ndarray, columns: np.ndarray, deltas: np.ndarray) -> bytes:
    """Returns the grey, YCbCr or RGB JPEG `content` with `deltas` added to some pixels.

    The DCT is linear, so the quantised transform of the change is added to the stored coefficients.

    Args:
        content: the file's bytes.
        rows: (N,) pixel rows, as stored.
        columns: (N,) pixel columns.
        deltas: (N, 3) signed changes of R, G and B.
    """
    with tempfile.TemporaryDirectory() as directory, _LIBJPEG_LOCK:
        path = Path(directory, "texture.jpg")  # jpeglib accepts only paths
        path.write_bytes(content)
        jpeg = jpeglib.read_dct(str(path))
        is_rgb = jpeg.jpeg_color_space.name == "JCS_RGB"
        components = [jpeg.Y, jpeg.Cb, jpeg.Cr] if jpeg.has_chrominance else [jpeg.Y]
        deltas = deltas if is_rgb else deltas @ _RGB_TO_YCBCR.T
        steps = jpeg.samp_factor.max(0) // jpeg.samp_factor  # pixels per sample: vertical, horizontal
        for index, coefficients in enumerate(components):
            table = jpeg.qt[jpeg.quant_tbl_no[index]]
            y, x = rows // steps[index, 0], columns // steps[index, 1]
            blocks, members = np.unique(y // 8 * coefficients.shape[1] + x // 8, return_inverse=True)
            changes = np.zeros((len(blocks), 8, 8))
            np.add.at(changes, (members, y % 8, x % 8), deltas[:, index] / steps[index].prod())
            selected = np.divmod(blocks, coefficients.shape[1])
            updated = coefficients[selected] + np.rint(dctn(changes, axes=(1, 2), norm="ortho") / table)
            coefficients[selected] = updated.clip(-_MAX_COEFFICIENT, _MAX_COEFFICIENT)
        # Other segments, such as Exif, may hold a thumbnail that still shows the occluder.
        jpeg.markers = [marker for marker in jpeg.markers if marker.content.startswith(b"ICC_PROFILE")]
        jpeg.write_dct(str(path), flags=["+OPTIMIZE_CODING"])
        return path.read_bytes()
