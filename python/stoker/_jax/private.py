"""Every private name of JAX that Stoker uses. Each is looked up when it is first needed, so a
release of JAX that drops one loses only the feature that needs it, with a message that says so."""

import importlib
import re
from typing import Any

import jax

OLDEST = (0, 10)
NEWEST_TESTED = (0, 12)

# By module under jax._src.
_NAMES = {
    "array": "ArrayImpl",
    "callback": "emit_python_callback",
    "checkify": "check_lowering_rule check_p",
    "compilation_cache": "_is_cache_enabled is_cache_used",
    "core": "physical_aval pytype_aval_mappings trace_state_clean",
    "debugging": "debug_callback_lowering debug_callback_p debug_print_lowering_rule debug_print_p",
    "dtypes": "canonicalize_value register_canonicalize_value_handler",
    "effects": "control_flow_allowed_effects custom_derivatives_allowed_effects ordered_effects "
    "partial_eval_kept_effects",
    "interpreters.mlir": "_platform_specific_lowerings _platforms_with_donation set_sharding",
    "interpreters.partial_eval": "close_jaxpr convert_constvars_jaxpr partial_eval_jaxpr_nounits",
    "lax.linalg": "geqp3_p",
    "mesh": "empty_abstract_mesh empty_concrete_mesh",
    "sharding_impls": "_internal_use_concrete_mesh",
    "stages": "Executable",
    "xla_bridge": "_backend_errors _backend_factories _backend_lock _backends _default_backend "
    "_init_backend register_plugin",
}
HOMES = {name: f"jax._src.{module}" for module, names in _NAMES.items() for name in names.split()}


class UnsupportedJaxError(RuntimeError):
    pass


def release() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", jax.__version__)[:2]))


def check_version() -> None:
    if release() < OLDEST:
        raise UnsupportedJaxError(
            f"Stoker needs JAX {OLDEST[0]}.{OLDEST[1]} or later, not {jax.__version__}: "
            "run `pip install --upgrade jax`"
        )


def changed(what: str) -> UnsupportedJaxError:
    major, minor = NEWEST_TESTED
    return UnsupportedJaxError(
        f"JAX {jax.__version__} has changed {what}, which Stoker relies on: upgrade Stoker, or "
        f'run `pip install "jax<{major}.{minor + 1}"`'
    )


def _home(name: str) -> Any:
    try:
        module = importlib.import_module(HOMES[name])
        getattr(module, name)
    except (ImportError, AttributeError):
        check_version()
        raise changed(f"{HOMES[name]}.{name}") from None
    return module


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(name)
    return getattr(_home(name), name)


def replace(name: str, value: Any) -> None:
    setattr(_home(name), name, value)


def host_callbacks(lowered: Any) -> Any:
    return lowered._lowering.compile_args["host_callbacks"]
