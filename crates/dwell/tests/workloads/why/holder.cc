// Four workers that queue for a mutex which is held across I/O, beside a pool of eight with nothing to do.
//
//   holder flusher   a thread of its own holds the mutex
//   holder workers   each worker holds it across its own I/O
//   holder timed     as `flusher`, for as long as the main thread sleeps
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#define APART __attribute__((noinline))

using Clock = std::chrono::steady_clock;

std::mutex db_mu, pool_mu;
std::condition_variable pool_has_work;
std::atomic<bool> is_over;
std::atomic<long> flushes, rows;
int journal;

APART void write_journal() {
  static const std::string block(1 << 16, 'x');
  // A disk of any speed takes a while.
  for (auto start = Clock::now(); Clock::now() - start < std::chrono::milliseconds(10);) {
    if (pwrite(journal, block.data(), block.size(), 0) < 0 || fsync(journal) < 0) abort();
  }
}

APART void flush_locked() {
  std::lock_guard<std::mutex> held(db_mu);
  write_journal();
  flushes++;
}

APART void update_row() {
  std::lock_guard<std::mutex> held(db_mu);
  rows++;
}

APART void flusher() {
  pthread_setname_np(pthread_self(), "flusher");
  while (!is_over) {
    flush_locked();
    usleep(200);
  }
}

APART void worker(const std::string &mode) {
  pthread_setname_np(pthread_self(), "worker");
  while (mode == "timed" ? !is_over : flushes < 60) {
    mode == "workers" ? flush_locked() : update_row();
    usleep(100);
  }
}

APART void pool(int number) {
  pthread_setname_np(pthread_self(), ("pool-" + std::to_string(number)).c_str());
  std::unique_lock<std::mutex> held(pool_mu);
  pool_has_work.wait(held, [] { return is_over.load(); });
}

int main(int, char **arguments) {
  const std::string mode = arguments[1];
  journal = open("journal.dat", O_CREAT | O_WRONLY, 0600);
  std::vector<std::thread> workers, others;
  for (int number = 0; number < 8; number++) others.emplace_back(pool, number);
  if (mode != "workers") others.emplace_back(flusher);
  for (int number = 0; number < 4; number++) workers.emplace_back(worker, mode);
  if (mode == "timed") {
    usleep(800000);
    is_over = true;
  }
  for (auto &thread : workers) thread.join();
  {
    std::lock_guard<std::mutex> held(pool_mu);
    is_over = true;
  }
  pool_has_work.notify_all();
  for (auto &thread : others) thread.join();
}
