import pytest
from support import wave

from betahat.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command in a folder that holds wave.csv; gives its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    wave().to_csv("wave.csv", index=False)

    def command(*arguments):
        with pytest.raises(SystemExit) as ended:
            main.run([str(argument) for argument in arguments])
        return ended.value.code, *capsys.readouterr()

    return command
