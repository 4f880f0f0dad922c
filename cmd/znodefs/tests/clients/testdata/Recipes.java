import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.InetSocketAddress;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.RetryForever;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.client.ConnectStringParser;
import org.apache.zookeeper.client.HostProvider;

/** Curator's recipes, in step with a test: each line printed waits for a line of input. */
public class Recipes {
    static final BufferedReader INPUT = new BufferedReader(new InputStreamReader(System.in));

    public static void main(String[] args) {
        try {
            if (args[0].equals("failover")) {
                failover(args[1], args[2]);
            } else {
                mutex(args[1], args[2]);
            }
            System.exit(0);
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
    }

    /** Client a starts on the leader, which the test kills. */
    static void failover(String leaderFirst, String followers) throws Exception {
        CuratorFramework a = connect(leaderFirst), b = connect(followers);
        List<ConnectionState> states = new CopyOnWriteArrayList<>();
        a.getConnectionStateListenable().addListener((client, state) -> states.add(state));
        long session = a.getZookeeperClient().getZooKeeper().getSessionId();

        InterProcessMutex held = new InterProcessMutex(a, "/mutex"), wanted = new InterProcessMutex(b, "/mutex");
        held.acquire();
        CompletableFuture<Void> granted = CompletableFuture.runAsync(() -> {
            try {
                wanted.acquire();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        });
        await("a waiter", () -> b.getChildren().forPath("/mutex").size() == 2);

        LeaderLatch first = new LeaderLatch(a, "/latch"), second = new LeaderLatch(b, "/latch");
        first.start();
        first.await();
        second.start();
        await("two candidates", () -> b.getChildren().forPath("/latch").size() == 2);

        CuratorCache cache = CuratorCache.build(a, "/conf");
        cache.start();
        b.create().creatingParentsIfNeeded().forPath("/conf/port", "before".getBytes());
        await("the cache", () -> cached(cache, "/conf/port", "before"));

        step("kill the leader");
        b.setData().forPath("/conf/port", "during".getBytes());
        await("a to reconnect", () -> states.contains(ConnectionState.RECONNECTED));
        check("the session survives", session == a.getZookeeperClient().getZooKeeper().getSessionId());
        check("a is never lost", states.contains(ConnectionState.SUSPENDED) && !states.contains(ConnectionState.LOST));
        await("the cache to catch up", () -> cached(cache, "/conf/port", "during"));
        b.create().forPath("/conf/host", "after".getBytes());
        await("the cache to follow", () -> cached(cache, "/conf/host", "after"));

        check("the mutex is still held", !granted.isDone());
        held.release();
        granted.get();

        await("one leader", () -> first.hasLeadership() != second.hasLeadership());
        LeaderLatch leader = first.hasLeadership() ? first : second, other = leader == first ? second : first;
        leader.close();
        other.await();
    }

    static void mutex(String servers, String path) throws Exception {
        InterProcessMutex mutex = new InterProcessMutex(connect(servers), path);
        mutex.acquire();
        step("holding");
        mutex.release();
        step("released");
        check("the mutex is busy", !mutex.acquire(300, TimeUnit.MILLISECONDS));
        System.out.println("waiting");
        mutex.acquire();
    }

    static boolean cached(CuratorCache cache, String path, String data) {
        return cache.get(path).map(node -> new String(node.getData()).equals(data)).orElse(false);
    }

    static void step(String line) throws Exception {
        System.out.println(line);
        INPUT.readLine();
    }

    static void check(String what, boolean holds) {
        if (!holds) {
            throw new IllegalStateException("untrue: " + what);
        }
    }

    static void await(String what, Callable<Boolean> condition) throws Exception {
        System.err.println("awaiting " + what);
        while (!condition.call()) {
            Thread.sleep(20);
        }
    }

    static CuratorFramework connect(String servers) throws Exception {
        CuratorFramework client = CuratorFrameworkFactory.builder()
                .connectString(servers)
                .retryPolicy(new RetryForever(100))
                .sessionTimeoutMs(30_000)
                .zookeeperFactory((list, timeout, watcher, readOnly) ->
                        new ZooKeeper(list, timeout, watcher, readOnly, new InOrder(list)))
                .build();
        client.start();
        client.blockUntilConnected();
        return client;
    }

    /** ZooKeeper's own provider shuffles the servers. */
    static class InOrder implements HostProvider {
        final List<InetSocketAddress> servers;
        final AtomicInteger next = new AtomicInteger();

        InOrder(String list) {
            servers = new ConnectStringParser(list).getServerAddresses();
        }

        public InetSocketAddress next(long spinDelay) {
            InetSocketAddress server = servers.get(next.getAndIncrement() % servers.size());
            return new InetSocketAddress(server.getHostString(), server.getPort());
        }

        public int size() {
            return servers.size();
        }

        public void onConnected() {}

        public boolean updateServerList(Collection<InetSocketAddress> servers, InetSocketAddress current) {
            return false;
        }
    }
}
