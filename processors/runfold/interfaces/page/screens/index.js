// Each screen is a function from the address's parameters to a title and content.

import { dataset } from "./dataset.js";
import { health } from "./health.js";
import { job } from "./job.js";
import { datasets, jobs, runs, workflows } from "./lists.js";
import { overview } from "./overview.js";
import { journal, run } from "./run.js";
import { workflow } from "./workflow.js";

export const SECTIONS = {
  overview: "Overview",
  workflows: "Workflows",
  jobs: "Jobs",
  runs: "Runs",
  datasets: "Datasets",
  health: "Health",
};

export const SCREENS = {
  overview: { render: overview, section: "overview" },
  workflows: { render: workflows, section: "workflows" },
  workflow: { render: workflow, section: "workflows" },
  jobs: { render: jobs, section: "jobs" },
  job: { render: job, section: "jobs" },
  runs: { render: runs, section: "runs" },
  run: { render: run, section: "runs" },
  journal: { render: journal, section: "runs" },
  datasets: { render: datasets, section: "datasets" },
  dataset: { render: dataset, section: "datasets" },
  health: { render: health, section: "health" },
};
