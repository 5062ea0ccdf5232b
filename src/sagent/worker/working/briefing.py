"""What a Worker is told about its workspace."""

from sagent.worker.commands import folders_up_from, setup_of
from sagent.worker.run import Run


def describe_workspace(run: Run) -> str:
    task, sandbox = run.task, run.workspace.layout.sandbox
    facts = [f"Your worktree is {run.workspace.path}."]
    if not task.repo:
        facts.append("It is a scratch folder: there is no repository, commit or check. Hand outputs over with `files`.")
        facts.append(f"You cannot see {task.origin.folder}, where the person asked: if that matters, say so.")
    else:
        facts.append(
            f"It is a copy of {task.repo}, which you cannot see, at {task.base or 'a detached HEAD'} ({run.base[:10]})."
        )
    if task.machine:
        facts.append(f"It is on the machine {task.machine}, whose programs may differ from the person's.")
    if task.repo and (folder := folders_up_from(task)[0]):
        facts.append(f"The person asked from the folder {folder}.")
    if task.repo and (task.read_only or task.uncommitted) and not (task.member or task.is_shared):
        facts.append(
            "The files are as the person has them now. If they have uncommitted edits, HEAD is a snapshot of those."
        )
    elif task.dirty:
        facts.append("The person has uncommitted edits that are not in it.")
    if task.read_only:
        facts.append("This task is read-only: look, and give your whole answer as the summary of `report`.")
    elif task.repo:
        if setup := setup_of(task, run.settings):
            facts.append(f"The set-up command has been run: `{setup.command}`.")
        else:
            facts.append("No set-up has run, and ignored files (installed dependencies too) were not copied.")
        check = next((check for check in run.checks if check.chosen_by != "worker"), None)
        where = f", run in {check.folder}" if check and check.folder else ""
        facts.append(f"The check is `{check.command}`{where}." if check else "There is no check yet.")
    if task.is_shared:
        facts.append(
            "Colleagues read your summary and your questions, so answer them there, and quote nothing that the owner "
            "told you in private. Their follow-ups come to you: `hand_back` one that is not about your task. If one "
            "needs no change and no answer, report `nothing`, and your last report stands."
        )
    if task.files and task.repo:
        facts.append(
            f"The files that you handed over can be read in {run.workspace.show(run.workspace.layout.kept_files)}."
        )
    if ports := run.gate.forwarded_ports():
        facts.append(
            f"These ports of 127.0.0.1 lead to services on the person's machine: {', '.join(map(str, ports))}."
        )
    if run.settings.env:
        facts.append(f"The person has set these variables for you: {', '.join(run.settings.env)}.")
    for secret in run.gate.secrets() if sandbox.confines else ():
        use = f"use it as you would the real one, over HTTPS to {', '.join(secret.hosts)}"
        facts.append(f"${secret.name} stands for a secret: {use}. A request that changes something needs approval.")
    if not sandbox.confines:
        facts.append("The sandbox is off: commands act on the person's real machine and git. Touch only your worktree.")
    elif not run.workspace.isolates:
        facts.append("Servers can listen only on the ports in $SAGENT_PORTS, git is read-only, and /tmp is $TMPDIR.")
    return "\n".join([*facts, *task.notes])
