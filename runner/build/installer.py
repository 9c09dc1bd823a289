"""An install step as arguments for uv or pip, shared by Dockerfiles and native environments."""

from dataclasses import replace

from runner.model import InstallStep, Sources


def uv_options(step: InstallStep, sources: Sources) -> list[str]:
    """Options for `uv pip install`. The caller adds the constraints file, `--` and the requirements."""
    sources = _sources_of(step, sources)
    options = [f"--default-index={sources.index_url}"] if sources.index_url else []
    options += [f"--index={url}" for url in sources.extra_index_urls]
    if sources.extra_index_urls:
        # uv would let an extra index hide newer releases on the main one; pip, which users know, does not.
        options.append("--index-strategy=unsafe-best-match")
    options += [f"--find-links={link}" for link in sources.find_links]
    options += [f"--allow-insecure-host={host}" for host in sources.trusted_hosts]
    if step.exclude_newer:
        options.append(f"--exclude-newer={step.exclude_newer}")
        options += [f"--exclude-newer-package={name}=false" for name in step.undated]
    return options + ["--no-cache"] * step.is_tested + _switches(step)


def pip_options(step: InstallStep, sources: Sources) -> list[str]:
    """Options for `pip install`, on a host that has no uv. They leave out `exclude_newer`."""
    sources = _sources_of(step, sources)
    options = [f"--index-url={sources.index_url}"] if sources.index_url else []
    options += [f"--extra-index-url={url}" for url in sources.extra_index_urls]
    options += [f"--find-links={link}" for link in sources.find_links]
    options += [f"--trusted-host={host}" for host in sources.trusted_hosts]
    return [*options, "--no-input", *["--no-cache-dir"] * step.is_tested, *_switches(step)]


def install_variables(step: InstallStep) -> dict[str, str]:
    """Variables for the installer, and so for the packages that it builds."""
    # Otherwise tensorrt's setup.py calls pip for its libraries, and a build environment has no pip.
    if any("tensorrt" in requirement.lower() for requirement in step.requirements):
        return {"NVIDIA_TENSORRT_DISABLE_INTERNAL_PIP": "1"}
    return {}


def _sources_of(step: InstallStep, sources: Sources) -> Sources:
    if step.index_url is None:
        return replace(sources, extra_index_urls=step.extra_index_urls + sources.extra_index_urls)
    return replace(sources, index_url=step.index_url, extra_index_urls=step.extra_index_urls, find_links=())


def _switches(step: InstallStep) -> list[str]:
    return [*step.options] + ["--no-deps"] * step.no_deps + ["--no-build-isolation"] * step.no_build_isolation


def pip_variables(sources: Sources) -> dict[str, str]:
    """The site's indexes as variables, for a `setup` script that calls pip or uv itself."""
    extra_urls = " ".join(sources.extra_index_urls)
    variables = {
        "PIP_INDEX_URL": sources.index_url,
        "UV_DEFAULT_INDEX": sources.index_url,
        "PIP_EXTRA_INDEX_URL": extra_urls,
        "UV_INDEX": extra_urls,
        "PIP_FIND_LINKS": " ".join(sources.find_links),
        "PIP_TRUSTED_HOST": " ".join(sources.trusted_hosts),
    }
    return {name: value for name, value in variables.items() if value}


def without_local_paths(sources: Sources) -> Sources:
    """The sources that a container or another machine can reach."""

    def remote(urls: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(url for url in urls if url.startswith(("http://", "https://")))

    return replace(
        sources, extra_index_urls=remote(sources.extra_index_urls), find_links=remote(sources.find_links)
    )
