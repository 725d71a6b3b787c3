"""Save fitted objects without pickle: loading a file cannot run code that the file chooses."""

import os
import re
import warnings
import zlib
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import sklearn
import skops.io
from sklearn.exceptions import InconsistentVersionWarning

from fair_ssl_pipeline import moved
from fair_ssl_pipeline.errors import InputError, warn
from fair_ssl_pipeline.files import atomic_path

# 2 holds the default models' trees and scales as plain arrays, where 1 held scikit-learn's own.
# 3 adds what an older release would ignore and so decide otherwise, such as a column left out.
FORMAT_VERSION = 3
_PACKAGE = "fair_ssl_pipeline"
VERSION_ENTRY = "fair_ssl_format"
# Each of scikit-learn's own estimators stores the version that saved it.
_SAVED_UNDER = re.compile(rb'"_sklearn_version": \{[^{}]*?"content": "\\"([\w.+]+)\\""')
# What the fitted methods hold, beyond this package's classes and the types skops trusts itself.
_TRUSTED = re.compile(
    r"""numpy\.dtype
    | scipy\.sparse\._csr\.csr_matrix
    | sklearn\.(
        calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)
        | ensemble\._hist_gradient_boosting\.predictor\.TreePredictor
        | feature_selection\._univariate_selection\.(f_classif|chi2)
        | feature_selection\._mutual_info\.mutual_info_classif
        | gaussian_process\._gpc\._BinaryGaussianProcessClassifierLaplace
        | gaussian_process\.kernels\.(Sum|Product|ConstantKernel|WhiteKernel|RBF|Matern|DotProduct)
        | metrics\._(classification|ranking)\.([a-z]\w+_(score|loss)|matthews_corrcoef)
        | metrics\._dist_metrics\.(Euclidean|Manhattan|Minkowski|Chebyshev)Distance(32|64)
        | metrics\._scorer\._(Curve|Passthrough)?Scorer
        | model_selection\._split\.(Repeated)?(Stratified)?(KFold|ShuffleSplit)
        | multiclass\._ConstantPredictor
        | neighbors\.(_kd_tree\.KDTree|_ball_tree\.BallTree)
        | neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer
        | tree\._tree\.Tree
        | utils\._bunch\.Bunch
        | utils\._metadata_requests\.(Method)?MetadataRequest
    )""",
    re.VERBOSE,
)
_vouched_for: list[str] = []


def trust(names: Iterable[str]) -> None:
    """From now on, also load the classes that these dotted paths name or hold, and no others."""
    _vouched_for[:] = names


def vouched_classes(path: str | os.PathLike[str]) -> list[str]:
    """The classes in a saved file that load only because of `trust`."""
    types = skops.io.get_untrusted_types(file=Path(path)) if _vouched_for else []
    return [name for name in types if _is_within(name, _vouched_for)]


def save_object(obj: object, path: str | os.PathLike[str]) -> None:
    """Write `obj` as a skops file, whole or not at all."""
    with atomic_path(path) as scratch:
        skops.io.dump(obj, scratch, compression=ZIP_DEFLATED, compresslevel=1)
        # The version has its own entry so that it can be checked before anything is built.
        with ZipFile(scratch, "a") as archive:
            archive.writestr(VERSION_ENTRY, str(FORMAT_VERSION))


def load_object(path: str | os.PathLike[str]) -> Any:
    """Read what `save_object` wrote. A damaged, newer or foreign file is refused."""
    file = Path(path)
    try:
        with ZipFile(file) as archive:
            version = archive.read(VERSION_ENTRY).decode()
            if version not in map(str, range(1, FORMAT_VERSION + 1)):
                raise InputError(
                    "{file} has format {version}, and this release reads up to format {newest}. "
                    "Upgrade fair-ssl-pipeline, or train the model again.",
                    code="newer_format",
                    file=file,
                    version=version,
                    newest=FORMAT_VERSION,
                )
            savers = {each.decode() for each in _SAVED_UNDER.findall(archive.read("schema.json"))}
        others = savers - {sklearn.__version__}
        return _load_across(file, min(others)) if others else _load(file)
    except (BadZipFile, KeyError, zlib.error) as error:
        raise InputError(
            "{file} is damaged or is not a saved model. Train it again.",
            code="damaged_file",
            file=file,
        ) from error


def _load(file: Path) -> Any:
    types = skops.io.get_untrusted_types(file=file)
    if foreign := [name for name in types if not (_TRUSTED.fullmatch(name) or _is_named(name))]:
        raise InputError(
            "{file} holds {classes}. Only this package's classes and scikit-learn's estimators are "
            "loaded. If you vouch for another class, add its module to `trusted` in the "
            "parameters.",
            code="untrusted_class",
            file=file,
            classes=foreign,
        )
    return skops.io.load(file, trusted=types)


def _load_across(file: Path, saver: str) -> Any:
    """Load what another scikit-learn saved. It promises nothing, so any step may fail."""
    cause = "{file} was saved under scikit-learn {saver}, and this is {installed}"
    cure = "Train it again, or install scikit-learn=={saver}."
    values: dict[str, Any] = {"file": file, "saver": saver, "installed": sklearn.__version__}
    try:
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
            loaded = _load(file)
    except Exception as error:
        message = f"{cause}, which cannot open it. {cure}"
        raise InputError(message, code="other_scikit_learn", **values) from error
    warn(f"{cause}, which may not decide the same. {cure}", code="other_scikit_learn", **values)
    return loaded


def _is_within(name: str, homes: Iterable[str]) -> bool:
    return any(f"{name}.".startswith(f"{home}.") for home in homes)


def _is_named(name: str) -> bool:
    """Whether `name` is a class that a trusted module defines: no function, no name it imports."""
    if not _is_within(name, [_PACKAGE, *_vouched_for]):
        return False
    module, _, attribute = name.rpartition(".")
    try:
        found = getattr(import_module(module), attribute, None)
    except ModuleNotFoundError as error:
        if _is_within(name, [_PACKAGE]):
            return False
        raise InputError(
            "The model needs {name}, which cannot be imported: {cause}.",
            code="class_not_importable",
            name=name,
            cause=error,
        ) from error
    if not isinstance(found, type):
        return False
    if moved.current(name) != name:
        return _is_within(found.__module__, [_PACKAGE])
    return found.__module__ == module
