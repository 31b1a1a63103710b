"""A run as one zip file, which can be audited without its workspace."""

import shutil
import zipfile
import zlib
from pathlib import Path

from tallybench.files import replacing
from tallybench.store.run import RunFolder
from tallybench.types import TallyError


def write_bundle(run: RunFolder, path: Path) -> None:
    if path.exists():
        raise TallyError(f"{path} exists already: remove it, or choose another name.")
    names = run.sealed_files()
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as bundle:
        for name in names:
            bundle.write(run.folder / name, name)


def open_bundle(path: Path, into: Path) -> RunFolder:
    run = RunFolder(into)
    try:
        with zipfile.ZipFile(path) as bundle:
            if (
                sum(member.file_size for member in bundle.infolist())
                > shutil.disk_usage(into).free / 2
            ):
                raise TallyError(f"{path} would take over half of the free temporary space.")
            bundle.extract(run.manifest.name, into)
            bundle.extractall(into, list(run.read_manifest()["files"]))
    except (zipfile.BadZipFile, zlib.error, KeyError) as error:
        raise TallyError(
            f"{path} is not a whole bundle from `tallybench export`: {error}"
        ) from error
    return run
