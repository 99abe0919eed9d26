/** What was asked, by whom, and how it has been amended since. */

import { fileLinks } from "../../parts/files.js";
import { labelLinks } from "../../parts/labels.js";
import { chatPath, taskLink } from "../../parts/task-list.js";
import { facts, folded, json, prose, section } from "../../ui/blocks.js";
import { h } from "../../ui/dom.js";
import { elapsed, moment, plural, relative, words } from "../../ui/format.js";

/** @import { Task } from "schema" */
/** @import { Child } from "../../ui/dom.js" */

/** @param {Child} byline @param {Child[]} body */
const quote = (byline, ...body) => h(".quote", h("small", byline), body);

/** The task's amendments, in the shape that `sharedEdit` compares. @param {Task} task */
export const amendmentsOf = ({ revision, amendments }) => ({ version: revision, amendments });

/** @param {ReturnType<typeof amendmentsOf>} before @param {ReturnType<typeof amendmentsOf>} after */
export const amendedSince = (before, after) =>
  after.amendments
    .filter(({ revision }) => revision > before.version)
    .map(({ author, text }) => quote(`Amended by ${author}`, prose(text)));

/** @param {Task} task */
export const requestSection = ({ origin, amendments, lateReplies, unusedAnswers }) =>
  section(
    "Request",
    null,
    prose(origin.request),
    fileLinks(origin.files),
    amendments.map(({ author, createdAt, appliedAt, text, files }) =>
      quote(
        [`Amended by ${author}, `, relative(createdAt), !appliedAt && " · not applied yet"],
        prose(text),
        fileLinks(files),
      ),
    ),
    origin.context && folded("Context", prose(origin.context)),
    origin.input !== null && folded("Input", json(origin.input)),
    origin.messages.length > 0 &&
      folded(
        `Conversation (${plural(origin.messages.length, "message")})`,
        origin.messages.map(({ author, sentAt, text }) =>
          quote([author, sentAt && [", ", relative(sentAt)]], prose(text)),
        ),
      ),
    unusedAnswers.map(({ question, answer, closedBy }) =>
      quote(`Unused answer by ${closedBy}: the agent no longer asks this`, prose(question), json(answer)),
    ),
    lateReplies.length > 0 &&
      folded(
        "Replies that came too late to count",
        lateReplies.map(({ author, at, content }) => quote([`${author}, `, relative(at)], json(content))),
      ),
  );

/** @param {Task} task @param {boolean} canOpenChat A reviewer sees the task, but not its conversation. */
export const detailsSection = (task, canOpenChat) =>
  section(
    "Details",
    null,
    facts({
      Agent: task.agent.name + (task.workerOnline ? "" : " (offline)"),
      Version: task.version,
      Owner: task.owner,
      Labels: labelLinks(task),
      Created: h(".wrapping", moment(task.createdAt)),
      Took: task.finishedAt && elapsed(task.createdAt, task.finishedAt),
      Resumes: task.nextResumeAt && relative(task.nextResumeAt),
      Channel: task.origin.channel,
      Conversation:
        canOpenChat &&
        task.origin.conversationId &&
        h("a", { href: chatPath(task.origin.conversationId, task.owner) }, task.origin.conversationId),
      Parent: taskLink(task.parent),
      Contribution: task.delegatedBy?.contribution,
      Replaces: taskLink(task.replaces),
      "Forked from": taskLink(task.forkedFrom),
      Cycle: task.cycle,
      Priority: task.priority,
      Revision: task.revision > 1 && task.revision,
      "Proof of stop": task.stopProof && [
        words(task.stopProof.kind),
        task.stopProof.by && `: ${task.stopProof.by}`,
        prose(task.stopProof.note),
      ],
      ID: h("code.id", task.id),
    }),
  );
