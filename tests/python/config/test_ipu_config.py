"""The IPU's names for configuring."""

import warnings

import jax
import numpy as np
import pytest

import stoker
from stoker import ipu
from stoker.config import get_option
from stoker.ipu._config import names

pytestmark = pytest.mark.filterwarnings(
    "ignore:These functions are deprecated", "ignore:.*they will share cores"
)


def test_configuring_and_asking():
    with pytest.raises(RuntimeError, match="No IPU devices"):
        ipu.utils.get_ipu_config()
    config = ipu.config.IPUConfig()
    config.auto_select_ipus = 4
    config.selection_order = ipu.utils.SelectionOrder.SNAKE
    config.floating_point_behaviour.esr = ipu.config.StochasticRoundingBehaviour.ON
    config.configure_ipu_system()
    assert stoker.devices()[0].units == (0, 1, 3, 2)
    assert ipu.utils.get_num_of_ipus_in_device("/device:IPU:0") == 4
    assert get_option("floating_point_behaviour.esr") is True
    assert ipu.config.get_ipu_config() == [config]
    with pytest.raises(ValueError, match="not one of"):
        ipu.utils.get_num_of_ipus_in_device("/device:IPU:1")


def test_a_different_second_configuration():
    config = ipu.config.IPUConfig({"auto_select_ipus": 1})
    with warnings.catch_warnings(action="error"):
        config.configure_ipu_system()
        config.configure_ipu_system(reset_configuration=False)
    config.auto_select_ipus = 2
    with pytest.raises(stoker.errors.FailedPreconditionError, match="configured already"):
        config.configure_ipu_system(reset_configuration=False)
    with pytest.warns(UserWarning, match="Resetting"):
        config.configure_ipu_system()
    assert stoker.devices()[0].units == (0, 1)


def test_id_zero_is_a_selection():
    with pytest.raises(ValueError, match="not both"):
        ipu.config.IPUConfig({"select_ipus": 0, "auto_select_ipus": 1}).configure_ipu_system()


def test_every_default_can_be_assigned_and_applied_in_silence():
    config = ipu.config.IPUConfig()
    with warnings.catch_warnings(action="error"):
        for name in names.DEFAULTS.keys() - names.DEPRECATED.keys():
            setattr(config, name, config.get_attribute_metadata(name).default)
        config.configure_ipu_system()
    assert len(stoker.devices()) == 1


def test_options_without_effect_warn_at_the_callers_line_and_are_not_native():
    config = ipu.config.IPUConfig()
    with pytest.warns(ipu.config.NoEffectWarning, match="ipu_model.compile_ipu_code") as caught:
        config.ipu_model.compile_ipu_code = False
    assert caught[0].filename == __file__
    assert config.ipu_model.compile_ipu_code is False
    config.convolutions.poplar_options["partialsType"] = "half"
    with pytest.warns(ipu.config.NoEffectWarning, match=r"poplar_options\['partialsType'\]"):
        config.configure_ipu_system()
    assert not hasattr(stoker.Config(), "convolutions")
    with pytest.raises(TypeError, match="takes dict"):
        config.gcl_poplar_options = "x"


def test_options_that_would_change_results_are_refused():
    config = ipu.config.IPUConfig()
    config.experimental.multi_replica_distribution.process_count = 2
    with pytest.raises(stoker.errors.FailedPreconditionError, match="process_count is 2"):
        config.configure_ipu_system()
    with pytest.raises(stoker.errors.UnimplementedError, match="verified"):
        ipu.utils.set_transfer_options(ipu.config.IPUConfig(), use_verified_transfers=True)


def test_a_deprecated_option_warns_and_forwards():
    config = ipu.config.IPUConfig()
    assert config.optimizations.get_attribute_metadata("enable_fast_math").deprecated
    with pytest.warns(DeprecationWarning, match="use optimizations.math.fast") as caught:
        config.optimizations.enable_fast_math = True
    assert caught[0].filename == __file__
    config.configure_ipu_system()
    assert config.optimizations.math.fast is get_option("optimizations.math.fast") is True


def test_io_tiles_for_an_ipu_are_scaled(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(24))
    with pytest.warns(UserWarning, match="128 of an IPU's 1472 tiles become 2 of 24"):
        ipu.config.IPUConfig({"io_tiles.num_io_tiles": 128}).configure_ipu_system()
    assert stoker.devices()[0].io_tiles == 2


@pytest.mark.filterwarnings("ignore::stoker.ipu.config.NoEffectWarning")
def test_the_function_style_keeps_its_traps():
    utils = ipu.utils
    with pytest.warns(DeprecationWarning, match="use IPUConfig"):
        opts = utils.create_ipu_config(
            disable_graph_outlining=True, scheduler_selection="PostOrder"
        )
    assert opts.optimizations.enable_graph_outlining is False
    assert opts.scheduling.algorithm.name == "POST_ORDER"
    assert utils.set_recomputation_options(opts).allow_recompute is True
    assert utils.set_ipu_connection_type(opts, ipu_version=2).device_connection.version == "ipu2"
    merging = utils.set_optimization_options(opts).optimizations.merge_remote_buffers
    assert merging is utils.MergeRemoteBuffersBehaviour.NO_MERGING
    utils.set_matmul_options(utils.set_matmul_options(opts, {"a": "1"}), {"b": "2"})
    assert opts.matmuls.poplar_options == {"a": "1", "b": "2"}
    opts.matmuls.poplar_options = {"c": "3"}
    assert opts.matmuls.poplar_options == {"c": "3"}


def test_bare_calls_of_the_function_style(device):
    utils = ipu.utils
    needed = {"set_io_tile_options": [0]}
    skipped = ("set_transfer_options", "set_verification_options", "set_recomputation_options")
    with warnings.catch_warnings(action="error", category=ipu.config.NoEffectWarning):
        opts = utils.auto_select_ipus(utils.create_ipu_config(), 1)
        for name in dir(utils):
            if name.startswith("set_") and name not in skipped and "replica" not in name:
                assert getattr(utils, name)(opts, *needed.get(name, [])) is opts
        utils.configure_ipu_system(opts)
    with pytest.raises(jax.errors.JaxRuntimeError, match="invalid operation"):
        jax.lax.sqrt(np.float32(-1))

    def rounded(seed):
        utils.reset_ipu_seed(seed)
        return jax.lax.convert_element_type(jax.device_put(np.full(64, 1.0005, "f")), "e").tolist()

    assert rounded(1) == rounded(1) != rounded(2)


def test_tf_poplar_flags(run_python, python):
    output, errors = run_python(
        """
        from stoker import ipu
        from stoker.config import get_option
        ipu.config.IPUConfig().configure_ipu_system()
        for name in ("log_cycle_count", "max_compilation_threads", "synthetic_data_categories"):
            print(get_option("flags." + name))
        """,
        TF_POPLAR_FLAGS="--dump_text_reports_to_stdio=true --log_cycle_count=0 "
        "--max_compilation_threads 2 --synthetic-data-categories='infeed,seed'",
        STOKER_FLAGS="--max_compilation_threads=3",
    )
    assert output.splitlines() == ["0", "3", "['infeed', 'seed']"]
    assert "--dump_text_reports_to_stdio has no effect" in errors
    _, errors = python("import stoker.ipu", TF_POPLAR_FLAGS="--null_data_fed").communicate()
    assert "TF_POPLAR_FLAGS: No such flag: '--null_data_fed'; did you mean" in errors
