"""The ICC profile of a JPEG 2000 file, which Pillow does not read."""

from shamisa.data.images.boxes import iterate_boxes

_SIGNATURE_BOX = b"\0\0\0\x0cjP  "
# A `colr` box starts with its method, precedence and approximation. Methods 2 and 3 are followed by a profile.
_ICC_METHODS = (b"\2", b"\3")
_PROFILE_OFFSET = 3


def read_icc_profile(content: bytes) -> bytes | None:
    """Return the profile in the first ``colr`` box, or None for an enumerated colour space or a raw codestream."""
    if not content.startswith(_SIGNATURE_BOX):
        return None
    color_specification = _find_box(_find_box(content, b"jp2h"), b"colr")
    return color_specification[_PROFILE_OFFSET:] if color_specification.startswith(_ICC_METHODS) else None


def _find_box(content: bytes, box_type: bytes) -> bytes:
    """Return the payload of the first box of ``box_type``, which is empty if there is no such box."""
    return next((payload for found_type, payload in iterate_boxes(content) if found_type == box_type), b"")
