// Always schedule the step that can start first.
#include <cstdio>

int n, m, c, colour[40], machine[40][40], duration[40][40], start[40][40];
int done[40], ready[40], freeAt[41], painted[41];

int earliest(int job) {
    int k = machine[job][done[job]];
    int time = freeAt[k] + (painted[k] && painted[k] != colour[job] ? c : 0);
    return time > ready[job] ? time : ready[job];
}

int main() {
    scanf("%d %d %d", &n, &m, &c);
    for (int j = 0; j < n; j++) {
        scanf("%d", &colour[j]);
        for (int s = 0; s < m; s++) scanf("%d %d", &machine[j][s], &duration[j][s]);
    }
    for (int left = n * m; left; left--) {
        int job = -1;
        for (int j = 0; j < n; j++)
            if (done[j] < m && (job < 0 || earliest(j) < earliest(job))) job = j;
        int s = done[job], k = machine[job][s];
        start[job][s] = earliest(job);
        ready[job] = freeAt[k] = start[job][s] + duration[job][s];
        painted[k] = colour[job];
        done[job]++;
    }
    for (int j = 0; j < n; j++)
        for (int s = 0; s < m; s++) printf("%d%c", start[j][s], s + 1 < m ? ' ' : '\n');
}
