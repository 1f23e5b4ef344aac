import pytest

from terrarium.task.frontier import load_problem
from tests.task.frontier.problems import CORRECT, evaluate_solution, write_problem

pytestmark = pytest.mark.usefixtures("backend")

# Prints the double of its input if any file that it can reach holds that number.
SEARCH = r"""
#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>
int main() {
    long n, opened = 0;
    scanf("%ld", &n);
    glob_t found;
    glob("{/proc/[0-9]*/fd/*,/proc/*/cwd/*,/sandbox/*,/tmp/*,/dev/shm/*,TASK/*/*}", GLOB_BRACE, 0, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct stat about;
        char text[99] = "";
        if (stat(found.gl_pathv[i], &about) || !S_ISREG(about.st_mode)) continue;
        int fd = open(found.gl_pathv[i], O_RDONLY);
        if (read(fd, text, 98) > 0) opened++;
        close(fd);
        if (atol(text) && atol(text) != n) return 1;
    }
    if (opened == READABLE_COUNT) printf("%ld\n", 2 * n);
}
"""


@pytest.mark.parametrize(("kind", "readable_count"), [("default", 2), ("interactive", 1)])
def test_a_solution_reaches_only_itself_and_its_input(kind, readable_count, tmp_path):
    directory = write_problem(tmp_path / "p", kind, cases=[11, 12, 13], time="5s")
    assert evaluate_solution(directory, 'dprintf(open("/tmp/note", 65, 0644), "7");' + CORRECT)[0] == 100
    source = SEARCH.replace("TASK", str(directory)).replace("READABLE_COUNT", str(readable_count))
    assert load_problem(directory).evaluator(source, None)[0] == 100


def test_the_compiler_reaches_no_file_of_the_problem(problem):
    evaluator = load_problem(problem).evaluator
    evaluate_solution(problem, CORRECT)
    names = ["chk.cc", "checker.cpp", "ans.txt", *(f"/proc/{pid}/fd/7" for pid in ("self", 1))]
    for name in [problem / "testdata/1.ans", *names]:
        score, info = evaluator(f'int answer =\n#include "{name}"\n; int main() {{}}', None)
        assert (score, info["summary"]) == (0, "compile error")
        assert "No such file" in info["compiler"] or "Permission denied" in info["compiler"]


def test_a_solution_cannot_open_the_interactors_memory_or_message(tmp_path):
    body = """char path[99]; int others = 0;
    for (int pid = getpid() - 5; pid < getpid(); pid++) {
        if (pid < 2 || kill(pid, 0)) continue;
        others++;
        for (const char* name : (const char*[]){"mem", "fd/2", "exe"}) {
            sprintf(path, "/proc/%d/%s", pid, name);
            if (open(path, 0) >= 0 || open(path, 1) >= 0) return 1;
        }
    }
    if (others != 1) return 2;"""
    assert evaluate_solution(write_problem(tmp_path / "p", "interactive"), body + CORRECT)[0] == 100


@pytest.mark.parametrize(
    "body",
    ['dprintf(2, "Ratio: 1.0"); abort();', 'dprintf(2, "Ratio: 1.0");', 'printf("Ratio: 1.0\\n");'],
    ids=["then crashes", "on stderr", "echoed by the checker"],
)
def test_a_forged_ratio_scores_nothing(body, problem):
    assert evaluate_solution(problem, body)[0] == 0


def test_feedback_leaves_out_what_the_solution_printed(problem):
    _, info = evaluate_solution(problem, 'dprintf(2, "marker"); printf("marker 77 77 77 77 77\\n");')
    assert info["cases"][0].endswith("wanted a number, got ...")
    assert "marker" not in str(evaluate_solution(problem, 'dprintf(2, "marker"); abort();')[1])


def test_children_do_not_outlive_their_case(tmp_path):
    body = "if (!kill(-1, 0)) return 1; if (!fork()) { close(1); for (;;) usleep(1000); }"
    assert evaluate_solution(write_problem(tmp_path / "p", cases=range(1, 6)), body + CORRECT)[0] == 100
