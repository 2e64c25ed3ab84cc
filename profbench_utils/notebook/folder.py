"""A study's output folder: the notebooks' files, a record of what made them, and a README that shows them all."""

import json
import platform
import re
import tempfile
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from profbench_utils import paper
from profbench_utils.display import markup
from profbench_utils.display.exhibit import Exhibit
from profbench_utils.errors import InputError
from profbench_utils.study.schema import Record, Study, checksum, digest
from profbench_utils.study.store import study_files, write_atomically

FORMAT = 1
_MARK = "<!-- Written by the notebooks. Edits here are overwritten. -->"
_PACKAGES = "profbench-utils numpy pandas scipy statsmodels matplotlib seaborn pulp highspy papermill"
_LONG_TABLE = 25


def provenance(study: Study) -> Record:
    """The SHA-256 of every input, and the versions that read them."""
    if study.published:
        inputs = {file.name: checksum(file) for file in [*sorted(paper.FOLDER.glob("*.csv")), paper.STAND_IN]}
    elif study.path:
        inputs = {file.relative_to(study.path).as_posix(): checksum(file) for file in study_files(study.path)}
    else:
        inputs = study.info.get("inputs", {})
    versions = {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES.split()}
    return {"inputs": inputs, "versions": versions}


class Folder:
    def __init__(self, out: str, study: Study) -> None:
        self.path = Path(out or Path("figures", Path(study.name).name.strip(".") or "study"))
        self._study, self._provenance = study, provenance(study)
        self._check()

    def write(self, notebook: str, about: Record, items: list[Exhibit | str]) -> int:
        """Replace what a notebook wrote before, and count its files."""
        exhibits = [item for item in items if isinstance(item, Exhibit)]
        contents = [exhibit.files() for exhibit in exhibits]  # slow, so before the lock
        (self.path / "provenance").mkdir(parents=True, exist_ok=True)
        with FileLock(Path(tempfile.gettempdir(), f"profbench-{digest(str(self.path.resolve()))}.lock")):
            self._check()
            records = self._records()
            before = records.pop(notebook, {}).get("files", [])
            taken = {Path(name).stem for record in records.values() for name in record["files"]}
            files: dict[str, bytes] = {}
            for exhibit, own in zip(exhibits, contents, strict=True):
                if exhibit.name in taken:  # a copied notebook must not overwrite its original's files
                    exhibit.name = f"{notebook}_{exhibit.name}"
                    own = exhibit.files()
                files |= own
            for stale in set(before) - set(files):
                (self.path / Path(stale).name).unlink(missing_ok=True)
            for name, content in files.items():
                (self.path / name).write_bytes(content)
            record = {"format": FORMAT, **about, **self._provenance, "files": sorted(files)}
            record["markdown"] = [_section(item) for item in items]
            write_atomically(self.path / "README.md", [self._readme(records | {notebook: record})])
            # Last, as make watches it.
            text = json.dumps(record, indent=1, ensure_ascii=False, default=str)
            write_atomically(self.path / "provenance" / f"{notebook}.json", [text])
        return len(files)

    def _records(self) -> dict[str, Record]:
        return {file.stem: json.loads(file.read_bytes()) for file in (self.path / "provenance").glob("*.json")}

    def _check(self) -> None:
        readme = self.path / "README.md"
        if readme.exists() and _MARK.encode() not in readme.read_bytes():
            raise InputError(f"{readme} is not a gallery and would be overwritten. Choose another output folder.")
        others = {record["parameters"]["study"] for record in self._records().values()} - {self._study.name}
        if others:
            raise InputError(f"{self.path} holds the figures of {min(others)}. Choose another output folder.")

    def _readme(self, records: dict[str, Record]) -> str:
        links, sections = [], []
        for name, record in sorted(records.items(), key=lambda entry: (entry[1].get("place", 0), entry[0])):
            title = record.get("title", name)
            anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            links.append(f"[{markup.markdown(title)}](#{anchor})")
            made = f"From `{name}.ipynb`; [inputs, parameters and versions](<provenance/{name}.json>)."
            if record["inputs"] != self._provenance["inputs"]:
                made += " **The study has changed since; run it again.**"
            sections += [f"## {markup.markdown(title)}", made, *record["markdown"]]
        about = markup.markdown(self._study.info.get("description", ""))
        parts = [_MARK, f"# {markup.markdown(self._study.name)}", about, " · ".join(links), *sections]
        return "\n\n".join(part for part in parts if part)


def _section(item: Exhibit | str) -> str:
    if isinstance(item, str):
        return f"> {markup.markdown_prose(item)}"
    shown = item.markdown()
    if item.table is not None and len(item.table) > _LONG_TABLE:
        table = markup.markdown_table(item.table)
        shown = shown.replace(table, f"<details><summary>{len(item.table)} rows</summary>\n\n{table}\n\n</details>")
    return shown if item.data is None else f"{shown} [CSV]({item.name}.csv)"
