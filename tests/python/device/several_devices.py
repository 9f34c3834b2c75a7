"""Programs on eight Stoker devices against eight of XLA:CPU. test_several_devices.py runs this."""

import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback, serialize_executable
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

pytestmark = pytest.mark.filterwarnings("ignore:.*will share cores")

X = np.random.default_rng(0).normal(size=(16, 8)).astype("f")
W = np.random.default_rng(1).normal(size=(8, 8)).astype("f")


def mesh_of(platform, grid, kind=AxisType.Auto):
    """Backwards, so that a device's place in the mesh is not its number."""
    devices = jax.devices(platform)[: np.prod(grid)][::-1]
    return Mesh(np.reshape(devices, grid), ("a", "b"), axis_types=(kind, kind))


def put(mesh, array, *spec):
    return jax.device_put(array, NamedSharding(mesh, P(*spec)))


def assert_alike(ours, theirs):
    for mine, other in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert (mine.dtype, mine.sharding.spec) == (other.dtype, other.sharding.spec)
        for a, b in zip(mine.addressable_shards, other.addressable_shards, strict=True):
            assert a.device.platform == "stoker"
            assert (a.device.id, a.index, a.data.shape) == (b.device.id, b.index, b.data.shape)
            np.testing.assert_allclose(np.asarray(a.data), np.asarray(b.data), rtol=1e-4, atol=1e-4)


def compare(program, grid, kind=AxisType.Auto):
    assert_alike(program(mesh_of("stoker", grid, kind)), program(mesh_of("cpu", grid, kind)))


def manual(mesh, body, in_specs, out_specs, **options):
    return jax.shard_map(body, mesh=mesh, in_specs=in_specs, out_specs=out_specs, **options)


def collectives(x):
    size = lax.axis_size("a")
    ring = [(i, (i + 1) % size) for i in range(size)]
    return [
        lax.psum(x, "a"),
        lax.pmean(x, ("b", "a")),
        lax.pmax(x, "b"),
        lax.pmin(x.astype("i"), "a"),
        lax.all_gather(x, "a", axis=1, tiled=True),
        lax.all_gather(x > 0, ("b", "a")).reshape(-1, 4),
        lax.psum_scatter(x, "a", scatter_dimension=1, tiled=True),
        lax.all_to_all(x, "a", 1, 0, tiled=True),
        lax.ppermute(x, "a", ring),
        lax.ppermute(x, "a", ring[:1]),
        x + 10 * lax.axis_index("a") + lax.axis_index("b"),
        lax.fori_loop(0, 3, lambda _, y: lax.ppermute(y, "a", ring) + x, x),
        lax.cond(lax.axis_index("a") == 1, jnp.sin, jnp.cos, x),
    ]


@pytest.mark.parametrize(("grid", "spec"), [((2, 1), "ab"), ((2, 2), "ba"), ((4, 2), "ab")])
def test_collectives(grid, spec):
    """With "ba" the argument does not lie as the body takes it, so it is gathered."""

    def program(mesh):
        return jax.jit(manual(mesh, collectives, P("a", "b"), P("a", "b")))(put(mesh, X, *spec))

    compare(program, grid)


@pytest.mark.parametrize("count", [2, 4, 8])
def test_pmap(count):
    def step(w, x):
        gradient = jax.grad(lambda w: jnp.tanh(x @ w).sum())(w)
        return w - lax.pmean(gradient, "i"), lax.axis_index("i")

    def program(platform):
        run = jax.pmap(step, "i", devices=jax.devices(platform)[:count], donate_argnums=0)
        w, batches = np.stack([W] * count), X.reshape(count, -1, 8)
        return run(run(w, batches)[0], batches)

    assert_alike(program("stoker"), program("cpu"))


def test_regions_among_other_ops():
    def program(mesh):
        def layer(x, w):
            return lax.psum_scatter(x @ w, "b", scatter_dimension=1, tiled=True)

        def loss(w, x):
            run = manual(mesh, layer, (P("a", "b"), P("b")), P("a", "b"))
            x, _ = lax.scan(lambda x, _: (jnp.tanh(run(x, w)), None), x, length=2)
            return (x**2).mean(), x

        return jax.jit(jax.value_and_grad(loss, has_aux=True))(put(mesh, W, "b"), put(mesh, X, "a"))

    compare(program, (4, 2))


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_nested_regions(kind):
    def program(mesh):
        def inner(x):
            return x * lax.psum(x, "b") + lax.axis_index("b")

        def outer(x):
            x = jax.shard_map(
                inner, in_specs=P(None, "b"), out_specs=P(None, "b"), axis_names={"b"}
            )(x)
            return x + lax.psum(x, "a")

        run = manual(mesh, outer, P("a"), P("a"), axis_names={"a"})
        spec = NamedSharding(mesh, P("a", "b"))
        return jax.jit(run, out_shardings=spec)(put(mesh, X, "a", "b"))

    compare(program, (4, 2), kind)


def automatic(x, w):
    labels = (x[:, 0] > 0).astype("i")
    images = x.reshape(16, 4, 2, 1)
    return {
        "elementwise": jnp.exp(x) + 1,
        "product": x @ w,
        "gradient": jax.grad(lambda w: jnp.tanh(x @ w).sum())(w),
        "transposed": x.T,
        "sums": (x.sum(0), x.sum(1), x.sum(), x.argmax(1)),
        "softmax": jax.nn.softmax(x),
        "reshaped": (x.reshape(-1), x.reshape(16, 2, 4), x[None]),
        "sliced": (x[:, :4], x[0], jnp.concatenate([x, x], 1)),
        "lookup": (w[labels], jnp.take_along_axis(x, labels[:, None], 1)),
        "updated": x.at[1].set(0),
        "convolved": lax.conv_general_dilated(
            images, w[:2, :2, None, None], (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
        ),
        "looped": lax.fori_loop(0, 2, lambda _, y: y + x, jnp.zeros((16, 8))),
        "sorted": jnp.sort(x),
        "constant": jnp.ones((16, 8)),
        "empty": x[:, :0],
    }


@pytest.mark.parametrize(
    ("grid", "x", "w"),
    [
        ((2, 1), ("a",), ()),
        ((2, 2), ("a",), (None, "b")),
        ((4, 2), (("b", "a"),), ()),
        ((4, 2), ("a", "b"), ("b",)),
    ],
)
def test_results_are_sharded_as_xla_chooses(grid, x, w):
    compare(lambda mesh: jax.jit(automatic)(put(mesh, X, *x), put(mesh, W, *w)), grid)


def test_declared_shardings():
    def program(mesh):
        def f(x, y):
            return lax.with_sharding_constraint(x * 2, NamedSharding(mesh, P("b"))), x + y, x

        chosen = (None, None, NamedSharding(mesh, P(None, ("a", "b"))))
        return jax.jit(f, out_shardings=chosen)(put(mesh, X, "a"), X)

    compare(program, (4, 2))


def test_explicit_axes_and_eager_ops():
    def program(mesh):
        with jax.set_mesh(mesh):
            x = put(mesh, X, "a")
            noise = jax.random.normal(jax.random.key(0), (16, 8), out_sharding=P("a", "b"))
            total = manual(mesh, lambda x: lax.psum(x, "a"), P("a"), P())(x)
            return x @ put(mesh, W, None, "b") + noise, jax.reshard(x, P(None, "b")), total

    compare(program, (2, 2), AxisType.Explicit)


def test_arrays_move_to_a_mesh_of_another_order():
    def program(mesh):
        other = Mesh(np.roll(mesh.devices.ravel(), 1).reshape(2, 4), ("a", "b"))
        return put(other, put(mesh, X, "a"), None, "b"), put(mesh, put(other, X, "a", "b"), "b")

    compare(program, (4, 2))


def test_a_callback_does_not_inherit_the_callers_mesh():
    def body(x):
        return jax.pure_callback(jnp.negative, jax.ShapeDtypeStruct.like(x), x)

    mesh = mesh_of("stoker", (2, 1))
    with jax.set_mesh(mesh):
        result = manual(mesh, body, P("a"), P("a"))(put(mesh, X, "a"))
    np.testing.assert_array_equal(result, -X)


def test_a_program_without_results():
    seen = []
    x = put(mesh_of("stoker", (2, 2)), X, "a")
    jax.jit(lambda x: jax.debug.callback(seen.append, x))(x)
    np.testing.assert_array_equal(seen, [X])


def addresses(array):
    return [shard.data.unsafe_buffer_pointer() for shard in array.addressable_shards]


def test_replicated_state_has_one_copy_which_is_updated_in_place():
    mesh = mesh_of("stoker", (4, 1))
    step = jax.jit(lambda w, x: (w + x.sum(0), x * 2), donate_argnums=(0, 1))
    w, x = step(put(mesh, W), put(mesh, X, "a"))
    (address,) = set(addresses(w))
    new_w, _ = step(w, x)
    assert w.is_deleted()
    assert x.is_deleted()
    assert addresses(new_w) == [address] * 4
    np.testing.assert_allclose(new_w, W + 3 * X.sum(0), atol=1e-4)


def test_a_lone_region_updates_each_shard_in_place():
    mesh = mesh_of("stoker", (4, 1))
    step = jax.jit(manual(mesh, lambda x: x + lax.psum(x, "a"), P("a"), P("a")), donate_argnums=0)
    x = put(mesh, X, "a")
    before = addresses(x)
    assert addresses(step(x)) == before
    assert x.is_deleted()


def test_devices_that_share_a_donated_argument_each_update_their_own():
    mesh = mesh_of("stoker", (4, 1))
    shared = jax.jit(jnp.negative)(put(mesh, W))
    step = jax.jit(manual(mesh, lambda w: w + 1, P(), P()), donate_argnums=0)
    for shard in step(shared).addressable_shards:
        np.testing.assert_array_equal(shard.data, 1 - W)


@pytest.mark.parametrize("around", [lambda x: x, jnp.negative], ids=["alone", "among_ops"])
def test_instances_run_side_by_side_and_fail_together(around):
    mesh, barrier = mesh_of("stoker", (4, 1)), threading.Barrier(4, timeout=60)

    def meet(index, failing):
        barrier.wait()
        if index == failing:
            raise ValueError("out of luck")
        return index

    def body(failing):
        return lax.psum(io_callback(meet, jnp.int32(0), lax.axis_index("a"), failing), "a")

    run = jax.jit(lambda x: manual(mesh, body, P(), P(), check_vma=False)(around(x)))
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"(?s)device 0.*out of luck"):
        run(put(mesh, np.int32(0)))
    assert run(put(mesh, np.int32(9))) == 6


def test_a_partitioned_callback_warns_that_it_gets_the_whole_array():
    shapes, x = [], put(mesh_of("stoker", (2, 1)), X, "a")
    note = jax.jit(
        lambda x: jax.debug.callback(lambda x: shapes.append(x.shape), x, partitioned=True) or x
    )
    with pytest.warns(UserWarning, match="partitioned=True has no effect"):
        note(x)
    assert shapes == [X.shape]


def test_a_collective_that_one_device_skips_is_an_error():
    def body(x):
        return lax.cond(lax.axis_index("a") == 0, lambda x: lax.psum(x, "a"), lambda x: x, x)

    mesh = mesh_of("stoker", (2, 1))
    with pytest.raises(jax.errors.JaxRuntimeError, match="all must take the same branches"):
        jax.jit(manual(mesh, body, P("a"), P("a"), check_vma=False))(put(mesh, X, "a"))


def test_a_compiled_function_is_inspected_and_stored():
    mesh = mesh_of("stoker", (2, 2))
    x = put(mesh, X, "a")
    run = manual(mesh, lambda x: lax.psum(x, "a"), P("a"), P("a"))
    compiled = jax.jit(lambda x: run(x) * 2).lower(x).compile()
    assert "stoker.all_reduce" in compiled.as_text()
    assert compiled.memory_analysis().argument_size_in_bytes == X.nbytes // 2
    loaded = serialize_executable.deserialize_and_load(
        *serialize_executable.serialize(compiled), "stoker", list(mesh.devices.flat)
    )
    assert_alike(loaded(x), compiled(x))


def test_unsupported_forms_fail_the_compilation():
    mesh = mesh_of("stoker", (2, 1), AxisType.Explicit)

    def partial_sums():
        return jnp.dot(put(mesh, X, None, "a"), put(mesh, W, "a"), out_sharding=P(unreduced={"a"}))

    with jax.set_mesh(mesh):
        if jax.__version_info__ >= (0, 12):  # which spells partial sums out, and always uses Shardy
            total = sum(np.asarray(shard.data) for shard in partial_sums().addressable_shards)
            np.testing.assert_allclose(total, X @ W, 1e-5, 1e-5)
            return
        with pytest.raises(jax.errors.JaxRuntimeError, match="unreduced axes"):
            partial_sums()
    x = put(mesh_of("stoker", (2, 1)), X, "a")
    jax.config.update("jax_use_shardy_partitioner", False)
    try:
        with pytest.raises(jax.errors.JaxRuntimeError, match="jax_use_shardy_partitioner"):
            jax.jit(jnp.tan)(x)
    finally:
        jax.config.update("jax_use_shardy_partitioner", True)


@pytest.mark.parametrize("count", [2, 8])
def test_keras_data_parallel(count):
    import keras

    def train(platform):
        devices = keras.distribution.list_devices(platform)[:count]
        with keras.distribution.DataParallel(devices=devices).scope():
            keras.utils.set_random_seed(0)
            layers = [keras.layers.Dense(8), keras.layers.Dropout(0.5), keras.layers.Dense(8)]
            model = keras.Sequential([keras.Input((8,)), *layers])
            model.compile("sgd", "mse")
            model.fit(X, X @ W, batch_size=8, epochs=2, shuffle=False, verbose=0)
            predictions = model.predict(X, verbose=0)
            return [weight.value for weight in model.weights], predictions

    ours, theirs = train("stoker"), train("cpu")
    assert_alike(ours[0], theirs[0])
    np.testing.assert_allclose(ours[1], theirs[1], atol=1e-4)
