"""The tables of docs/settings.md, made from the settings themselves.

python -m tests.support.settings_page
"""

from pathlib import Path

from pagemill.settings import job, model, schedule

PAGE = Path(__file__).resolve().parents[2] / "docs" / "settings.md"
MARK = "<!-- Made by `python -m tests.support.settings_page`. -->\n"
GROUPS = {
    "The job": job.Identity,
    "Which files": job.Selection,
    "Limits": job.Budgets,
    "Reading (`ocr`)": job.OcrSettings,
    "Page images (`ocr`)": model.VisionSettings,
    "Correction (`correct`)": model.CorrectionSettings,
    "Generation (`generate`)": job.GenerationSettings,
    "Records (`correct`, `generate`)": job.RecordSettings,
    "Model": model.PromptSettings,
    "Server": model.ServerSettings,
    "Engine to start": model.LaunchSettings,
    "S3": job.StorageAccess,
    "Deployment (job files only)": schedule.Schedule,
}


def table(title, group):
    rows = [
        f"| `{name.replace('keys_file', 'keys')}` | {field.description} | {default(field)} |\n"
        for name, field in group.model_fields.items()
    ]
    return f"\n## {title}\n\n| Setting | Meaning | Default |\n|---|---|---|\n{''.join(rows)}"


def default(field):
    return (
        "" if field.is_required() or field.default_factory or not field.default else field.default
    )


def page():
    introduction = PAGE.read_text().partition(MARK)[0]
    return introduction + MARK + "".join(table(*group) for group in GROUPS.items())


if __name__ == "__main__":
    PAGE.write_text(page())
