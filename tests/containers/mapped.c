/* Counts in every page of two files, through memory maps. Between two rounds, all pages hold the same number.
 *
 *   mapped          counts on from that number, and acknowledges each round
 *   mapped hold     prints `ready` between two rounds, and holds the next until its input ends, or for a minute
 *
 * It does not begin to count if the pages differ. */

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

enum { PAGES = 256, PAGE_BYTES = 4096 };

struct page {
  long number;
  char rest[PAGE_BYTES - sizeof(long)];
};

static int open_or_end(const char *path, int flags) {
  int file = open(path, flags | O_CREAT, 0666);
  if (file < 0) err(1, "%s", path);
  return file;
}

static struct page *map(const char *path) {
  int file = open_or_end(path, O_RDWR);
  if (ftruncate(file, PAGES * PAGE_BYTES) != 0) err(1, "%s", path);
  struct page *pages = mmap(NULL, PAGES * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (pages == MAP_FAILED) err(1, "%s", path);
  return pages;
}

int main(int count, char **arguments) {
  int lock = open_or_end("/dev/shm/lock", O_RDWR);
  if (count > 1 && strcmp(arguments[1], "hold") == 0) {
    flock(lock, LOCK_EX);
    alarm(60);
    dprintf(STDOUT_FILENO, "ready\n");
    while (getchar() != EOF) {}
    return 0;
  }

  struct page *left = map("/data/left");
  struct page *right = map("/data/right");
  long number = left[0].number;
  for (int page = 0; page < PAGES; page++) {
    if (left[page].number != number || right[page].number != number) errx(1, "page %d is torn", page);
  }

  int log = open_or_end("/acknowledged/log", O_WRONLY | O_APPEND);
  for (;;) {
    flock(lock, LOCK_EX);
    number++;
    for (int page = 0; page < PAGES; page++) left[page].number = number;
    /* So the files differ nearly all of the time, and a copy that does not hold the writes is torn. */
    usleep(30000);
    for (int page = 0; page < PAGES; page++) right[page].number = number;
    flock(lock, LOCK_UN);
    struct timeval now;
    gettimeofday(&now, NULL);
    dprintf(log, "%s|%ld|%ld%06ld\n", getenv("MEMBER"), number, now.tv_sec, now.tv_usec);
    usleep(1000);
  }
}
