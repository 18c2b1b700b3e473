"""Download and upload of checkpoints on the Hugging Face Hub."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote

from artzoo.core.errors import InputError
from artzoo.core.hashing import compute_file_digest
from artzoo.zoo.checkpoint import CARD_FILE, CONFIG_FILE, WEIGHTS_FILE

HUB_SCHEME = "hf://"
CHECKSUMS_FILE = "SHA256SUMS"  # sha256sum format
_SEGMENT = r"\w[\w.-]*"
_REVISION = rf"refs/(?:pr|convert)/{_SEGMENT}|\w(?:[\w.-]|%2[Ff])*"  # other slashes are percent-encoded
_REPO = rf"(?:{HUB_SCHEME})?(?:models/)?(?P<repo>{_SEGMENT}/{_SEGMENT})"
_REFERENCE_PATTERNS = (
    rf"{_REPO}(?:@(?P<revision>{_REVISION}))?(?P<directory>(?:/{_SEGMENT})*)/?",  # that of the Hub client
    rf"{_REPO}(?P<directory>(?:/{_SEGMENT})*)/?@(?P<revision>(?:{_REVISION})(?:/{_SEGMENT})*)",
)
_OTHER_REPO_TYPES = ("datasets", "spaces", "buckets", "kernels")
_GATED_MESSAGE = "the repository is gated. Request access on its Hub page, and run `hf auth login`"
_STATUS_MESSAGES = {
    401: "no such repository, or a token is required. Store one with `hf auth login`",
    403: "the token lacks permission. Store another with `hf auth login`",
    404: "no such repository or revision",
}


@dataclass(frozen=True)
class HubReference:
    """A parsed hf://OWNER/REPO[/DIRECTORY][@REVISION] or hf://[models/]OWNER/REPO[@REVISION][/DIRECTORY]."""

    repo: str
    directory: str = ""
    revision: str | None = None

    @classmethod
    def from_string(cls, text: str) -> "HubReference":
        matches = (re.fullmatch(pattern, text, re.ASCII) for pattern in _REFERENCE_PATTERNS)
        if not (match := next(filter(None, matches), None)):
            raise InputError(f"Expected {HUB_SCHEME}OWNER/REPO[/DIRECTORY][@REVISION], got {text!r}.")
        if (prefix := match["repo"].partition("/")[0]) in _OTHER_REPO_TYPES:
            raise InputError(f"{text}: a checkpoint must be in a model repository, not in {prefix}.")
        segments = [
            name for name in match["directory"].split("/") if name not in ("", CONFIG_FILE, WEIGHTS_FILE)
        ]
        return cls(match["repo"], "/".join(segments), match["revision"] and unquote(match["revision"]))

    def __str__(self) -> str:
        suffix = f"@{quote(self.revision, safe='')}" if self.revision else ""
        return f"{HUB_SCHEME}{PurePosixPath(self.repo, self.directory)}{suffix}"


def compute_file_hashes(directory: Path) -> dict[str, str]:
    return {filename: compute_file_digest(directory / filename) for filename in (CONFIG_FILE, WEIGHTS_FILE)}


def write_checksums(directory: Path) -> None:
    lines = [f"{digest}  {filename}\n" for filename, digest in compute_file_hashes(directory).items()]
    (directory / CHECKSUMS_FILE).write_bytes("".join(lines).encode())


def _get_status_code(error: BaseException) -> int:
    return getattr(getattr(error, "response", None), "status_code", 0)


@contextmanager
def translate_hub_errors(reference: object, summary: str) -> Iterator[None]:
    """Re-raise any error of the Hub client as the one-line OSError "reference: summary: cause."."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the client and its HTTP transport share no base exception
        message = getattr(error, "server_message", None) or " ".join(str(error.__cause__ or error).split())
        cause = _STATUS_MESSAGES.get(_get_status_code(error)) or message.rstrip(".") or type(error).__name__
        from huggingface_hub.errors import GatedRepoError

        if isinstance(error, GatedRepoError) or isinstance(error.__cause__, GatedRepoError):
            cause = _GATED_MESSAGE
        raise OSError(f"{reference}: {summary}: {cause}.") from error


def _download_file(reference: HubReference, filename: str, force_download: bool = False) -> Path | None:
    """Return the cached path of `filename`, or None if the revision has no such file."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    repo, revision, path = (
        reference.repo,
        reference.revision,
        str(PurePosixPath(reference.directory, filename)),
    )
    with translate_hub_errors(reference, f"{filename} is not cached, and its download failed"):
        # Look up a commit hash in the cache first: the client may send a request even on a cache hit.
        use_cache = re.fullmatch("[0-9a-f]{40}", revision or "") and not force_download
        if use_cache and (cached := try_to_load_from_cache(repo, path, revision=revision)):
            return Path(cached) if isinstance(cached, str) else None
        with suppress(errors.RemoteEntryNotFoundError):
            return Path(hf_hub_download(repo, path, revision=revision, force_download=force_download))
    return None


def _download_required_file(reference: HubReference, filename: str) -> Path:
    if path := _download_file(reference, filename):
        return path
    raise FileNotFoundError(
        f"{reference} is not a checkpoint: {filename} is missing. "
        f"For a repository of several checkpoints, use {HUB_SCHEME}{reference.repo}/DIRECTORY."
    )


def _download_optional_file(reference: HubReference, filename: str) -> Path | None:
    """A failed request is an error only if the weights are not cached either."""
    from huggingface_hub import try_to_load_from_cache

    weights = str(PurePosixPath(reference.directory, WEIGHTS_FILE))
    try:
        return _download_file(reference, filename)
    except OSError:
        if not isinstance(try_to_load_from_cache(reference.repo, weights, revision=reference.revision), str):
            raise
        return None


def _download_checksums(reference: HubReference) -> dict[str, str]:
    if (path := _download_optional_file(reference, CHECKSUMS_FILE)) is None:
        return {}  # not uploaded by `artzoo publish`
    lines = re.findall(rb"(?m)^([0-9a-f]{64}) [ *]([!-~]+)", path.read_bytes())
    hashes = {filename.decode(): digest.decode() for digest, filename in lines}
    if not {CONFIG_FILE, WEIGHTS_FILE} <= hashes.keys():
        raise InputError(f"{reference}: {CHECKSUMS_FILE} must list {CONFIG_FILE} and {WEIGHTS_FILE}.")
    return hashes


def download_checkpoint(
    reference: HubReference, hashes: Mapping[str, str] | None = None
) -> tuple[Path, HubReference]:
    """Return the cached checkpoint directory and its pinned reference. `hashes` overrides SHA256SUMS."""
    directory = _download_required_file(reference, CONFIG_FILE).parent
    # Pin the commit, so that all files match even if the branch is updated during the download.
    commit = directory.parts[-1 - len(PurePosixPath(reference.directory).parts)]
    reference = replace(reference, revision=commit)
    hashes = hashes or _download_checksums(reference)
    for filename in (CONFIG_FILE, WEIGHTS_FILE):
        path = _download_required_file(reference, filename)
        if filename in hashes and compute_file_digest(path) != hashes[filename]:
            with suppress(OSError):  # retry once, or a corrupt cache entry would fail permanently
                _download_file(reference, filename, force_download=True)
            if compute_file_digest(path) != hashes[filename]:
                raise InputError(f"{reference}: SHA-256 of {filename} does not match the published hash.")
    _download_optional_file(reference, CARD_FILE)  # quoted by the cards of derived models
    return directory, reference


def upload_directory(directory: Path, repo: str, public: bool) -> str:
    """Upload `directory` as one commit and return its hash. Never changes a repository's visibility."""
    from huggingface_hub import HfApi, errors

    api = HfApi()
    with translate_hub_errors(HubReference(repo), "nothing was published"):
        try:
            api.create_repo(repo, private=not public)
        except errors.HfHubHTTPError as error:
            # 409: the repository exists. 401 to 403: the token cannot create one, but may write to one.
            status = _get_status_code(error)
            if status != 409 and not (status in (401, 402, 403) and api.repo_exists(repo)):
                raise
            if (private := api.repo_info(repo).private) and public:
                raise InputError(f"{repo} is private. Make it public on the Hub first.") from error
            if not private and not public:
                raise InputError(f"{repo} is public. Add --public, or use another repository.") from error
        return api.upload_folder(
            repo_id=repo, folder_path=directory, commit_message="Publish with artzoo"
        ).oid
