# What tests, lint and benchmarks need on top of environment.yml.
channels:
  - conda-forge
dependencies:
  - datashader=0.19
  - pytorch-cpu=2
  - distributed
  - pytest=9
  - pytest-xdist=3
  - ruff=0.16
  - mypy=1
  - clhpp
  - xproperty=0.13
  - nbclient=0
  - jupyter_kernel_test=0.7
  - pillow=12
  - pexpect=4
  - openmpi=5
  - cuda-version=13.0  # Or installing MPI would choose another.
