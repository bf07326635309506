#pragma once

#include "tiers/cgroup.h"

/* fork(), but with clone flags, and into a v2 cgroup unless that is -1. `ret_pidfd` may be NULL. */
must_check pid_t fork_into(uint64_t flags, int cgroup, int *ret_pidfd);

/* Makes a user namespace that maps the range at `first_id`, and that its first id owns, so that the kernel
 * counts what the sandbox uses against that id and not against root.
 *
 * On cgroup v2 it also makes the cgroup namespace, here because one is rooted where its maker stands, and no
 * process can stand in the sandbox's top cgroup once that is subdivided. On v1 `ret_cgroup_namespace` is -1.
 */
must_check int user_namespace_create(uid_t first_id, const struct cgroup *cgroup, int *ret_user_namespace,
                                     int *ret_cgroup_namespace, struct error *err);
