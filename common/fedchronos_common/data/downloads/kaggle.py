"""The Kaggle data set on which the FedChronos paper was run."""

import filecmp
import shutil
import zipfile
from pathlib import Path

from fedchronos_common.errors import FedChronosError
from fedchronos_common.storage import replacing

DATASET = "arjunyadav99/indian-agricultural-mandi-prices-20232025"


def download_kaggle(folder: Path) -> list[Path]:
    """Copy the data set's files into ``folder``, and return them."""
    try:
        import kagglehub
        from kagglehub import exceptions
    except ImportError:
        raise FedChronosError("this download needs kagglehub: pip install kagglehub") from None
    if folder.is_file():
        raise FedChronosError(f"--out {folder} is a file, but the Kaggle data set needs a folder")
    try:
        # Through its cache: its own output_dir refuses a folder with files in it or, if forced, empties it.
        cache = Path(kagglehub.dataset_download(DATASET))
    except (
        OSError,  # includes the errors of requests
        ValueError,
        zipfile.BadZipFile,
        exceptions.BackendError,
        exceptions.CredentialError,
        exceptions.DataCorruptionError,
        exceptions.UnauthenticatedError,
    ) as error:
        raise FedChronosError(f"could not download {DATASET} from Kaggle: {error}") from None
    copies = {file: folder / file.relative_to(cache) for file in sorted(cache.rglob("*")) if file.is_file()}
    for file, copy in copies.items():
        if copy.exists() and not filecmp.cmp(file, copy, shallow=False):
            raise FedChronosError(f"{copy} exists and differs from Kaggle's. Move it away, or choose another --out")
    for file, copy in copies.items():
        with replacing(copy) as scratch:
            shutil.copyfile(file, scratch)
    return list(copies.values())
