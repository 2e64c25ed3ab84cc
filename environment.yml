# conda env create -f environment.yml && conda activate profbench && make VENV=$CONDA_PREFIX
name: profbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pip
  - make
  # Through pip, to get the very versions that made the committed figures.
  # Their lower bounds are those of pyproject.toml, which the last line brings in.
  - pip:
      - --constraint constraints.txt
      - jupyterlab
      - papermill
      - pandas
      - pyarrow
      - matplotlib
      - seaborn
      - openai
      - pulp
      - statsmodels
      - --editable .[dev]
