"""Weights that are too large for the package."""

import hashlib
import os
from pathlib import Path

import attrs
import safetensors
from torch import Tensor

from shamisa.errors import ShamisaError


@attrs.frozen(kw_only=True)
class HubFile:
    """A file on Hugging Face. It is downloaded once, into the hub's cache, and checked whenever it is used.

    Attributes:
        repository: Its repository, as ``owner/name``.
        name: Its name in the repository.
        sha256: The digest that its contents must have, in hexadecimal.
        folder_variable: An environment variable that may name a folder with the file, in place of the hub.
    """

    repository: str
    name: str
    sha256: str
    folder_variable: str

    def path(self) -> Path:
        """Where the checked file lies. The first call needs the network, unless the folder variable is set.

        Raises:
            ShamisaError: If the file cannot be had, or has another digest.
        """
        folder = os.environ.get(self.folder_variable)
        path = Path(folder, self.name) if folder else self._download()
        if not path.is_file():
            raise ShamisaError(f"{self.folder_variable} is {folder}, which does not hold {self.name}")
        with path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        if digest != self.sha256:
            raise ShamisaError(f"{path.resolve()} is not the {self.name} that we expect; delete it and get it again")
        return path

    def tensors(self, prefix: str) -> dict[str, Tensor]:
        """The tensors of a safetensors file whose names start with ``prefix``, under the rest of their names."""
        with safetensors.safe_open(self.path(), "pt") as file:
            names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
            return {name.removeprefix(prefix): file.get_tensor(name) for name in names}

    def _download(self) -> Path:
        import huggingface_hub as hub

        cached = hub.try_to_load_from_cache(self.repository, self.name)
        if isinstance(cached, str):
            return Path(cached)
        try:
            return Path(hub.hf_hub_download(self.repository, self.name))
        except Exception as error:  # Each of the hub's transports has errors of its own.
            raise ShamisaError(
                f"could not download {self.name} ({type(error).__name__}). Get it on another machine from "
                f"https://huggingface.co/{self.repository}, and set {self.folder_variable} to its folder"
            ) from error
