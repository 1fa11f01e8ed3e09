#include "firesteel/distributed/startup/meeting.h"

#include <c10/util/error.h>

#include <cerrno>
#include <cstring>
#include <thread>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include "firesteel/core/error.h"
#include "firesteel/core/text.h"
#include "firesteel/io/input_file.h"
#include "firesteel/io/process/host_name.h"

namespace firesteel::detail {
namespace {

constexpr auto kFirstNotice = std::chrono::milliseconds(5000);
constexpr auto kBetweenNotices = std::chrono::minutes(1);
constexpr auto kLongestPause = std::chrono::milliseconds(100);
// For a connection and its greeting. Another try follows.
constexpr auto kTimeToAnswer = std::chrono::seconds(2);
constexpr const char* kNodesKey = "nodes";

std::string other_job_at(const std::string& address, uint16_t port, const JobIdentity& own) {
  return concat("port ", port, " of ", address, " belongs to another job. Give each job its own",
                " MASTER_PORT or --master-port. ",
                own.name == 0 ? "If it is one job with other arguments for each rank, "
                              : "If it is one job that differs between its hosts, ",
                "give all its processes the same FIRESTEEL_JOB_ID");
}

}  // namespace

Meeting::Meeting(const Placement& place)
    : place_(place),
      claim_{place.job, text_digest(place.node.empty() ? own_host_name() : place.node), place.rank,
             place.world_size},
      timeout_(std::chrono::ceil<std::chrono::milliseconds>(place.timeout)),
      deadline_(deadline_after(timeout_)),
      next_notice_(deadline_after(std::min(kFirstNotice, timeout_ / 2))) {
  if (place.rank == 0) {
    host();
  } else {
    join();
  }
}

StorePointer Meeting::connect() const {
  return c10::make_intrusive<c10d::PrefixStore>(
      prefix_, connect_store(store_address_, store_port_, timeout_));
}

void Meeting::leave() const {
  if (door_ != nullptr) door_->shut_down();
  if (seat_) seat_.shut_down();
}

void Meeting::host() {
  auto door = std::make_unique<Door>(place_, claim_);
  if (place_.ports.empty()) reach_launcher()->set(door_key(), std::to_string(door->port()));
  while (!door->gather(std::min(next_notice_, deadline_))) {
    const std::string missing = name_ranks(door->missing());
    if (has_passed(deadline_)) {
      const std::string reason =
          concat(missing, " did not start within the time-out of ", place_.timeout.count(), " s");
      door->dismiss(reason);
      fail(kStartUp, reason, ". ", place_.advice);
    }
    announce(concat(missing, " on ", door->location()));
  }
  const std::string offered = door->offered_address();
  own_address_ = own_address_towards(offered);
  if (place_.store_port == 0) served_ = serve_store(offered);
  store_address_ = serves_store() ? offered : place_.store_address;
  store_port_ = serves_store() ? served_.port : place_.store_port;
  // A launcher's store outlives a restart, and holds the keys of the processes that died.
  prefix_ = "firesteel/" + random_name();
  store_ = connect();
  nodes_ = door->nodes();
  const auto* bytes = reinterpret_cast<const uint8_t*>(nodes_.data());
  store_->set(kNodesKey, std::vector(bytes, bytes + nodes_.size() * sizeof(int)));
  door->admit(store_port_, prefix_);
  door_ = door.release();
}

void Meeting::join() {
  const std::vector<std::string> addresses = addresses_of(place_.address);
  const StorePointer launcher = place_.ports.empty() ? reach_launcher() : StorePointer();
  std::vector<uint16_t> ports = place_.ports;
  const auto find_seat = [&] {
    obstacle_.clear();
    if (launcher && launcher->check({door_key()})) {
      ports = {static_cast<uint16_t>(std::stoi(launcher->get_to_str(door_key())))};
    }
    return std::ranges::any_of(ports, [&](uint16_t port) {
      return std::ranges::any_of(addresses, [&](const auto& one) { return knock(one, port); });
    });
  };
  while (!find_seat()) {
    pause_for(concat("rank 0 on ", ports.empty() ? "" : concat("port ", ports[0], " of "),
                     in_quotes(place_.address)));
  }

  const std::string dialed = seat_.peer_address();
  const Answer answer = wait_for_admission();
  const std::string told = answer.store_address.get();
  const std::string offered = told.empty() ? dialed : told;
  own_address_ = own_address_towards(offered);
  store_address_ = answer.store_port == place_.store_port ? place_.store_address : offered;
  store_port_ = answer.store_port;
  prefix_ = answer.text.get();
  store_ = connect();
  const std::vector<uint8_t> bytes = store_->get(kNodesKey);
  nodes_.resize(place_.world_size);
  std::memcpy(nodes_.data(), bytes.data(), std::min(bytes.size(), nodes_.size() * sizeof(int)));
}

// Nothing is sent to a server that does not greet as a door.
bool Meeting::knock(const std::string& address, uint16_t port) {
  Socket socket = Socket::connect(address, port, deadline_after(kTimeToAnswer));
  if (!socket) {
    if (socket.error() != ECONNREFUSED) obstacle_ = c10::utils::str_error(socket.error());
    return false;
  }
  std::string greeting;
  socket.receive(greeting, kGreeting.size(), deadline_after(kTimeToAnswer));
  if (greeting != kGreeting) {
    obstacle_ = concat("port ", port, " is held by another program; choose another MASTER_PORT");
    return false;
  }
  socket.send(&claim_, sizeof claim_);
  std::string bytes;
  const Deadline patience = std::max(deadline_, deadline_after(kTimeToAnswer));
  if (socket.receive(bytes, sizeof(Answer), patience) != Socket::Received::all) return false;
  const auto answer = number_at<Answer>(bytes, 0);
  if (answer.kind == Answer::Kind::refused) fail(kStartUp, printable(answer.text.get()));
  // Where the job has several ports to choose from, rank 0 has taken the next.
  if (answer.kind == Answer::Kind::other_job && place_.ports.size() <= 1) {
    fail(kStartUp, other_job_at(address, port, place_.job));
  }
  if (answer.kind == Answer::Kind::later) obstacle_ = "it has not yet left its last program";
  if (answer.kind != Answer::Kind::seated) return false;
  seat_ = std::move(socket);
  return true;
}

// Rank 0 announces this wait, and ends it with the names of the missing ranks.
Answer Meeting::wait_for_admission() const {
  std::string bytes;
  const auto received =
      seat_.receive(bytes, sizeof(Answer), deadline_after(timeout_ + kTimeToAnswer));
  if (received == Socket::Received::closed) fail(kStartUp, "rank 0 died before all ranks had come");
  if (received == Socket::Received::too_late) {
    fail(kStartUp, "not all ranks started within the time-out of ", place_.timeout.count(), " s");
  }
  const auto answer = number_at<Answer>(bytes, 0);
  if (answer.kind != Answer::Kind::admitted) fail(kStartUp, printable(answer.text.get()));
  return answer;
}

// A TCPStore would wait for its server in silence.
StorePointer Meeting::reach_launcher() {
  const std::vector<std::string> addresses = addresses_of(place_.store_address);
  const auto listens = [&](const std::string& address) {
    return static_cast<bool>(
        Socket::connect(address, place_.store_port, deadline_after(kTimeToAnswer)));
  };
  while (std::ranges::none_of(addresses, listens)) {
    pause_for(
        concat("torchrun on port ", place_.store_port, " of ", in_quotes(place_.store_address)));
  }
  return connect_store(place_.store_address, place_.store_port, timeout_);
}

std::string Meeting::door_key() const { return concat("firesteel/door/", place_.job.name); }

void Meeting::pause_for(const std::string& whom) {
  const std::string wait = obstacle_.empty() ? whom : concat(whom, " (", obstacle_, ')');
  if (has_passed(deadline_)) {
    fail(kStartUp, wait, " did not start within the time-out of ", place_.timeout.count(), " s. ",
         place_.advice);
  }
  if (has_passed(next_notice_)) announce(wait);
  std::this_thread::sleep_for(pause_);
  pause_ = std::min(pause_ + pause_ / 2, kLongestPause);
}

void Meeting::announce(const std::string& wait) {
  warn("rank ", place_.rank, " is waiting for ", wait, ", for up to ", place_.timeout.count(),
       " s. ", place_.advice);
  next_notice_ = deadline_after(kBetweenNotices);
}

std::string name_ranks(const std::vector<int>& ranks) {
  std::vector<std::string> names;
  names.reserve(ranks.size());
  for (const int rank : ranks) names.push_back(std::to_string(rank));
  return (ranks.size() == 1 ? "rank " : "ranks ") + short_list(names);
}

}  // namespace firesteel::detail
