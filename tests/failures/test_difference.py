from runner.analysis.difference import difference, environment_warnings
from runner.model import Cell, CellResult, Change, Environment, Observation, Outcome


def result(outcome, values, packages=None, *, libraries=(), resolved=None, **probed):
    environment = None if packages is None else Environment(str(values), packages=packages, **probed)
    run = Observation(
        Cell(values), Outcome(outcome), environment=environment, libraries=libraries, resolved=resolved or {}
    )
    return CellResult(run.cell, run.outcome, observations=(run,))


def test_a_date_comes_down_to_the_package_that_moved():
    requires = {"black": ("click",)}
    found = difference(
        result("pass", {"date": "2022-03-27"}, {"black": "22.1.0", "click": "8.0.4"}, requires=requires),
        result("fail", {"date": "2022-03-28"}, {"black": "22.1.0", "click": "8.1.0"}, requires=requires),
    )
    assert found.summary == "the only change: click 8.0.4 → 8.1.0"
    assert found.changes == (Change("click", "8.0.4", "8.1.0", "package", ("black",)),)


def test_packages_are_traced_to_what_was_asked_for_through_cycles():
    requires = {"app": ("b",), "b": ("c",), "c": ("b", "d")}
    found = difference(
        result("pass", {"pip.App": "1"}, {"app": "1", "old": "1"}, requires={"app": ("old",)}),
        result("fail", {"pip.App": "2"}, {"app": "2", "b": "1", "c": "1", "d": "1"}, requires=requires),
    )
    assert found.summary == "5 changes: app 1 → 2, b 1 added, c 1 added and 2 more"
    assert [change.pulled_in_by for change in found.changes] == [(), *[("app",)] * 4]


def test_a_variable_is_a_change_too():
    found = difference(result("pass", {"env.A": "0"}, {"a": "1"}), result("fail", {"env.A": "1"}, {"a": "1"}))
    assert found.summary == "the only change: A 0 → 1"


def test_system_facts_and_loaded_libraries():
    def side(outcome, folder, fft, driver, glibc):
        wheels = f"{folder}/site-packages/nvidia"
        libraries = (f"{wheels}/cublas/lib/libcublas.so.11", fft.format(wheels))
        return result(outcome, {}, {}, libraries=libraries, resolved={"driver": driver}, glibc=glibc)

    found = difference(
        side("pass", "/envs/a", "{}/cufft/lib/libcufft.so.10", "525", "2.31"),
        side("fail", "/envs/b", "/usr/local/cuda/lib64/libcufft.so.10.9.0", "535", "2.36"),
    )
    assert found.changes == (
        Change("glibc", "2.31", "2.36", "system"),
        Change("driver", "525", "535", "system"),
        Change("libcufft", "10 (nvidia/cufft/lib)", "10.9.0 (/usr/local/cuda/lib64)", "library"),
    )


def test_what_only_one_side_knows_is_no_change():
    found = difference(
        result("pass", {"pip.a": "1"}, libraries=("/l/libcudart.so.12",), resolved={"driver": "535"}),
        result("fail", {"pip.a": "2"}, {"a": "2", "b": "1"}),
    )
    assert found.summary == "the only known change: a 1 → 2"


def test_two_cuda_majors_get_one_warning_that_names_the_source():
    packages = {"torch": "2.0.0+cu117", "tensorrt": "8.6", "nvidia-cublas-cu12": "12.1"}
    facts = {"torch_cuda": "11.7", "requires": {"tensorrt": ("nvidia-cublas-cu12",)}}
    (warning,) = environment_warnings(
        [result("fail", {"gpu": gpu}, packages, **facts) for gpu in ("T4", "L4")]
    )
    assert "CUDA 11 (torch 2.0.0+cu117) and CUDA 12 (nvidia-cublas-cu12, pulled in by tensorrt)" in warning
    assert warning.endswith("in gpu=T4 and 1 more combination.")


def test_only_sonames_that_follow_the_cuda_major_count():
    def warnings(*names):
        libraries = tuple(f"/lib/{name}" for name in names)
        return environment_warnings(
            [result("pass", {}, {}, libraries=libraries, torch_cuda="12.1", toolkit="11.8")]
        )

    assert not warnings("libcufft.so.11", "libcusolver.so.11", "libcurand.so.10", "libcudart.so.12")
    assert "libcudart-d0da41ae.so.11.0" in warnings("libcudart-d0da41ae.so.11.0")[0]
