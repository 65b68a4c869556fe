import re
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.airflow

PAGE = "".join((Path(__file__).parents[2] / "docs" / page).read_text() for page in ("airflow.md", "gate.md"))


def test_the_manuals_examples_become_dags(project):
    [settings] = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    project.monitor("monitors/loans.yaml", **yaml.safe_load(settings))
    project.file.write_text("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)))

    dags, errors = project.parse()

    assert (set(dags), errors) == ({"drift_loans", "load_loans", "score_loans", "loans_by_hand"}, [])
