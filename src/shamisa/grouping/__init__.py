"""Finding copies of a picture and near frames of a scene, and the best of each."""

from shamisa.grouping.files import group_files

__all__ = ["group_files"]
