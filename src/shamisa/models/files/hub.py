"""Model files that people share on the Hugging Face hub."""

from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING

from shamisa.errors import ShamisaError

if TYPE_CHECKING:
    from huggingface_hub import HfUri

MODEL_FILE = "model.safetensors"
ENCODER_FILE = "encoder.safetensors"

_SCHEME = "hf://"
_ADDRESS_FORM = "hf://owner/name[@revision][/FILE.safetensors], with each / of a branch name written as %2F"


def is_on_hub(source: object) -> bool:
    """Say whether a model's name is an address on the hub."""
    return isinstance(source, str) and source.startswith(_SCHEME)


def download(address: str, *, files: Sequence[str]) -> Path:
    """Return the path, in the hub's cache, of the file that ``hf://owner/name[@revision][/FILE.safetensors]`` means.

    Unless the address names a file, it is the first of ``files`` that the repository has. The hub's own settings
    apply, such as its token, and its cache serves where the hub cannot be reached.
    """
    from huggingface_hub import errors, parse_hf_uri

    try:
        uri = parse_hf_uri(address)
    except errors.HfUriError as error:
        raise ShamisaError(f"{address} must have the form {_ADDRESS_FORM}") from error
    if uri.is_bucket or (uri.path_in_repo and not uri.path_in_repo.endswith(".safetensors")):
        raise ShamisaError(f"{address} must have the form {_ADDRESS_FORM}")

    filenames = [uri.path_in_repo] if uri.path_in_repo else files
    for filename in filenames:
        try:
            path = _download_file(uri, filename)
        except Exception as error:  # Each of the hub's transports has errors of its own.
            raise ShamisaError(f"could not get {address}: {_describe_error(error, filename)}") from error
        if path:
            return path
    raise ShamisaError(
        f"could not get {address}: it has no {' or '.join(filenames)}; "
        f"name another file as in {_SCHEME}owner/name/FILE.safetensors"
    )


def _download_file(uri: "HfUri", filename: str) -> Path | None:
    """Return the cached path of ``filename``, or None if the repository is known not to contain it."""
    from huggingface_hub import _CACHED_NO_EXIST, errors, hf_hub_download, try_to_load_from_cache

    try:
        return Path(hf_hub_download(uri.id, filename, repo_type=uri.type, revision=uri.revision))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.LocalEntryNotFoundError:
        # The cache records earlier 404 responses. Without one, the file may exist and must not be skipped.
        if try_to_load_from_cache(uri.id, filename, repo_type=uri.type, revision=uri.revision) is _CACHED_NO_EXIST:
            return None
        raise


def _describe_error(error: Exception, filename: str) -> str:
    from huggingface_hub import errors

    # huggingface_hub reports most HTTP errors as a cache miss whose cause is the HTTP error.
    cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
    if isinstance(cause, errors.RevisionNotFoundError):
        return "there is no such revision"
    if isinstance(cause, errors.HfHubHTTPError):
        status = cause.response.status_code
        if status == HTTPStatus.FORBIDDEN:
            return "access was denied (HTTP 403); request access to the repository, or check the token in HF_TOKEN"
        if isinstance(cause, errors.RepositoryNotFoundError):
            return "there is no such repository, or it needs a token in HF_TOKEN"
        return f"the hub returned HTTP {status}"
    if isinstance(error, errors.LocalEntryNotFoundError):
        return f"the hub cannot be reached, and its cache does not have {filename}"
    return type(error).__name__
