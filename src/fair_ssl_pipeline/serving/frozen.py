"""Open a registered version with the code of the user's method as it was registered."""

import shutil
import tempfile
import weakref
from dataclasses import replace
from pathlib import Path

from fair_ssl_pipeline.own_code import FrozenCode, FrozenMethod
from fair_ssl_pipeline.serving.model import SavedModel
from fair_ssl_pipeline.serving.saving import load_object, vouched_classes


def load_version(file: Path) -> SavedModel:
    """Read the model file of a version's folder. `predict` and the server both come here."""
    bundled = file.parents[1] / "code"  # where MLflow puts `code_paths`
    if not (bundled.is_dir() and vouched_classes(file)):
        return load_object(file)
    # The version's folder may be a download that ends before the model does.
    copy = tempfile.mkdtemp()
    code = FrozenCode(Path(shutil.copytree(bundled, copy, dirs_exist_ok=True)))
    weakref.finalize(code, shutil.rmtree, copy, ignore_errors=True)
    with code.active():
        model = load_object(file)
        folds = tuple(FrozenMethod(fit, code) for fit in model.folds)
    decider = replace(model.decider, estimator=FrozenMethod(model.decider.estimator, code))
    return replace(model, decider=decider, folds=folds)
