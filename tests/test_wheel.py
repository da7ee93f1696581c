from pathlib import Path
from zipfile import ZipFile

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).resolve().parents[1]


def test_the_wheel_holds_the_page_and_the_lua(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    source = ROOT / "processors"
    files = [*source.glob("runfold/interfaces/page/**/*.*"), *source.glob("runfold/storage/redis/lua/*.lua")]
    needed = {file.relative_to(source).as_posix() for file in files if not file.name.startswith(".")}
    assert {"runfold/interfaces/page/index.html", "runfold/storage/redis/lua/commit.lua"} <= needed
    with ZipFile(wheel) as archive:
        assert needed | {"runfold/py.typed"} <= set(archive.namelist())
