// chk IN OUT ANS. ANS holds a lower bound on the cost.
#include <algorithm>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>
using namespace std;

[[noreturn]] void reject(const string& why) {
    cerr << "Ratio: 0 (" << why << ")\n";
    exit(1);
}

int number(istream& out, int low, int high, const string& expected) {
    int value;
    if (!(out >> value) || isgraph(out.peek()) || value < low || value > high) reject("expected " + expected);
    return value;
}

struct Step {
    int start, end, colour, job;
};

int main(int argc, char** argv) {
    if (argc < 4) return 3;
    ifstream in(argv[1]), out(argv[2]), ans(argv[3]);
    int n, m, changeover, bound, cost = 0, work = 0, changes = 0;
    if (!(in >> n >> m >> changeover) || !(ans >> bound)) return 3;

    vector<vector<Step>> machines(m + 1);
    for (int job = 1; job <= n; job++) {
        int colour, machine, duration, ready = 0;
        in >> colour;
        for (int step = 1; step <= m; step++) {
            if (!(in >> machine >> duration)) return 3;
            string name = "step " + to_string(step) + " of job " + to_string(job);
            int start = number(out, 0, 1000000, "a start time from 0 to 1000000 for " + name);
            if (start < ready) reject(name + " starts before the job's previous step ends");
            ready = start + duration;
            machines[machine].push_back({start, ready, colour, job});
            work += duration;
        }
        cost = max(cost, ready);
    }
    if (char extra; out >> extra) reject("print nothing after the n * m start times");
    for (auto& steps : machines) {
        stable_sort(steps.begin(), steps.end(), [](auto& a, auto& b) { return a.start < b.start; });
        for (size_t i = 1; i < steps.size(); i++) {
            const Step &a = steps[i - 1], &b = steps[i];
            string name = "job " + to_string(b.job);
            if (b.start < a.end) reject(name + " starts on a machine that is still busy");
            if (a.colour == b.colour) continue;
            if (b.start < a.end + changeover) reject(name + " starts less than c after another colour");
            changes++;
        }
    }
    fprintf(stderr, "Ratio: %.6f (machines work for %.0f%% of the time and change colour for %.0f%%)\n",
            1.0 * bound / cost, 100.0 * work / m / cost, 100.0 * changes * changeover / m / cost);
    return 7;
}
