// chk IN OUT ANS. ANS holds a lower bound on the cost.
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

int main(int argc, char** argv) {
    if (argc < 4) return 3;
    ifstream in(argv[1]), out(argv[2]), ans(argv[3]);
    int n = 0;
    long long bound;
    in >> n;
    vector<int> x(n + 1), y(n + 1), visited(n + 1);
    for (int i = 1; i <= n; i++) in >> x[i] >> y[i];
    if (!in || !(ans >> bound)) return 3;

    long long time = 0, cost = 0, halfway = 0;
    for (int visit = 1, here = 0; visit <= n; visit++) {
        string name = "visit " + to_string(visit);
        int next = number(out, 1, n, "a customer's number from 1 to n for " + name);
        if (visited[next]++) reject(name + " repeats a customer; print each number once");
        time += abs(x[next] - x[here]) + abs(y[next] - y[here]);
        cost += time;
        if (2 * visit <= n) halfway = time;
        here = next;
    }
    if (char extra; out >> extra) reject("print nothing after the n numbers");
    fprintf(stderr, "Ratio: %.6f (half of the customers are visited in the first %.0f%% of the trip)\n",
            1.0 * bound / cost, 100.0 * halfway / time);
    return 7;
}
